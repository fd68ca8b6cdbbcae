//! AWS's limits on each value, checked before AWS is called. An `Err` says what is allowed.

use super::state::OWNER_TAG;

type Checked<T = String> = Result<T, &'static str>;

fn accept(text: &str, is_valid: bool, rule: &'static str) -> Checked {
    if is_valid { Ok(text.to_owned()) } else { Err(rule) }
}

fn is_name(text: &str, longest: usize, also: &str) -> bool {
    text.len() <= longest
        && text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || also.contains(c))
}

fn is_rds_name(text: &str, longest: usize) -> bool {
    is_name(text, longest, "-") && !text.contains("--") && !text.ends_with('-')
}

fn is_arn(text: &str, service: &str) -> bool {
    is_name(text, 2048, ":/_-") && text.starts_with("arn:") && text.split(':').nth(2) == Some(service)
}

fn ec2_id(text: &str, prefix: &str, rule: &'static str) -> Checked {
    let is_hex = |digits: &str| !digits.is_empty() && digits.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f'));
    accept(text.trim(), text.trim().strip_prefix(prefix).is_some_and(is_hex), rule)
}

pub fn stack_name(text: &str) -> Checked {
    accept(text, is_name(text, 128, "-"), "a stack's name is a letter, then up to 127 letters, digits or hyphens")
}

pub fn vpc(text: &str) -> Checked {
    ec2_id(text, "vpc-", "a VPC's id looks like vpc-0123456789abcdef0")
}

pub fn subnet(text: &str) -> Checked {
    ec2_id(text, "subnet-", "a subnet's id looks like subnet-0123456789abcdef0")
}

pub fn security_group(text: &str) -> Checked {
    ec2_id(text, "sg-", "a security group's id looks like sg-0123456789abcdef0")
}

pub fn admin_user(text: &str) -> Checked {
    let is_valid = is_name(text, 16, "") && !text.eq_ignore_ascii_case("rdsadmin");
    accept(text, is_valid, "RDS takes a letter, then up to 15 letters or digits, and keeps rdsadmin for itself")
}

/// RDS allows 63 characters, and the instances add `-instance-1`. It stores names in lower case.
pub fn db_identifier(text: &str) -> Checked {
    let rule = "RDS takes a letter, then up to 51 letters, digits or single hyphens, with no hyphen at the end";
    accept(&text.to_ascii_lowercase(), is_rds_name(text, 52), rule)
}

pub fn snapshot(text: &str) -> Checked {
    // RDS and AWS Backup put their own names before those of the snapshots that they take.
    let name = text.strip_prefix("rds:").or(text.strip_prefix("awsbackup:")).unwrap_or(text);
    let is_valid = is_arn(text, "rds") || is_rds_name(name, 255);
    accept(text, is_valid, "give a cluster snapshot's identifier or its ARN")
}

pub fn kms_key(text: &str) -> Checked {
    let is_id = text.len() == 36 && text.chars().all(|c| c.is_ascii_hexdigit() || "-mrk".contains(c));
    let is_alias = text.starts_with("alias/") && is_name(text, 256, "/_-");
    accept(text, is_arn(text, "kms") || is_id || is_alias, "give a KMS key's ARN, its id, or alias/NAME")
}

pub fn kms_key_arn(text: &str) -> Checked {
    accept(
        text,
        is_arn(text, "kms") && text.contains(":key/"),
        "a policy needs the key's own ARN, not an id or an alias",
    )
}

pub fn account(text: &str) -> Checked {
    accept(text, text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit()), "an account's id has 12 digits")
}

fn capacity(text: &str, least: f64, rule: &'static str) -> Checked {
    let acu = text.trim().parse::<f64>().ok().filter(|acu| (least..=256.0).contains(acu) && acu % 0.5 == 0.0);
    acu.map(|acu| acu.abs().to_string()).ok_or(rule)
}

pub fn min_capacity(text: &str) -> Checked {
    capacity(text, 0.0, "RDS takes 0 to 256 ACU, in steps of 0.5")
}

pub fn max_capacity(text: &str) -> Checked {
    capacity(text, 1.0, "RDS takes 1 to 256 ACU, in steps of 0.5")
}

pub fn tag_key(text: &str) -> Checked {
    let key = text.trim();
    if key == OWNER_TAG.0 || ["aws:", "rds:"].iter().any(|own| key.to_lowercase().starts_with(own)) {
        return Err("that key is kept for AWS or for slurmacct's own use");
    }
    accept(key, is_tag_text(key, 128), "a tag's key is 1 to 128 letters, digits, spaces or _.:/=+-@")
}

pub fn tag(text: &str) -> Checked<(String, String)> {
    let (key, value) = text.split_once('=').ok_or("write a tag as KEY=VALUE")?;
    let rule = "a tag's value is 1 to 256 letters, digits, spaces or _.:/=+-@";
    Ok((tag_key(key)?, accept(value.trim(), is_tag_text(value.trim(), 256), rule)?))
}

fn is_tag_text(text: &str, longest: usize) -> bool {
    (1..=longest).contains(&text.chars().count())
        && text.chars().all(|c| c.is_alphanumeric() || " _.:/=+-@".contains(c))
}
