//! Regions and partitions, as far as names alone tell them.

/// How the names of each partition's regions start. Any other region is in `aws`.
const PARTITIONS: [(&str, &str); 7] = [
    ("cn-", "aws-cn"),
    ("us-gov-", "aws-us-gov"),
    ("eusc-", "aws-eusc"),
    ("us-iso-", "aws-iso"),
    ("us-isob-", "aws-iso-b"),
    ("eu-isoe-", "aws-iso-e"),
    ("us-isof-", "aws-iso-f"),
];

/// The bundle of every RDS certificate authority in the region's partition, where we know its address.
pub fn ca_bundle_url(region: Option<&str>) -> Option<String> {
    let host = match partition(region) {
        "aws" => "truststore.pki.rds.amazonaws.com",
        "aws-cn" => "rds-truststore.s3.cn-north-1.amazonaws.com.cn",
        "aws-us-gov" => "truststore.pki.us-gov-west-1.rds.amazonaws.com",
        _ => return None,
    };
    Some(format!("https://{host}/global/global-bundle.pem"))
}

pub fn partition(region: Option<&str>) -> &'static str {
    let known = PARTITIONS.iter().find(|(start, _)| region.is_some_and(|region| region.starts_with(start)));
    known.map_or("aws", |(_, partition)| partition)
}

pub fn is_region(text: &str) -> bool {
    let words: Vec<&str> = text.split('-').collect();
    let made_of = |word: &str, allowed: fn(&u8) -> bool| !word.is_empty() && word.as_bytes().iter().all(allowed);
    words.split_last().is_some_and(|(number, names)| {
        names.len() >= 2
            && made_of(number, u8::is_ascii_digit)
            && names.iter().all(|name| made_of(name, u8::is_ascii_lowercase))
    })
}

pub fn of_arn(arn: &str) -> Option<&str> {
    arn.strip_prefix("arn:")?.split(':').nth(2).filter(|region| is_region(region))
}

/// Aurora names it after the cluster's endpoint. Without a reader instance it leads to the writer.
pub fn reader_endpoint(host: &str) -> Option<String> {
    let (cluster, rest) = host.split_once(".cluster-")?;
    Some(format!("{cluster}.cluster-ro-{}", rest.trim_start_matches("ro-")))
}

/// An RDS endpoint has `REGION.rds` or `rds.REGION` before its partition's domain.
pub fn of_host(host: &str) -> Option<&str> {
    let (before, after) = host.rsplit_once(".rds.")?;
    after.split('.').take(1).chain(before.rsplit('.').take(1)).find(|label| is_region(label))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn regions_are_read_from_names() {
        assert_eq!(of_arn("arn:aws-cn:secretsmanager:cn-north-1:123456789012:secret:a"), Some("cn-north-1"));
        assert_eq!(of_arn("my-secret"), None);
        assert_eq!(of_host("eu-west-1.cluster-abc.us-gov-east-1.rds.amazonaws.com"), Some("us-gov-east-1"));
        assert_eq!(of_host("db.cluster-abc.rds.cn-northwest-1.amazonaws.com.cn"), Some("cn-northwest-1"));
        assert_eq!(of_host("db.cluster-abc.eusc-de-east-1.rds.amazonaws.eu"), Some("eusc-de-east-1"));
        assert_eq!(of_host("db.us-east-1.example.org"), None);
    }

    #[test]
    fn each_partition_has_its_bundle() {
        let bundle = |region| ca_bundle_url(Some(region)).unwrap();
        assert_eq!(bundle("eu-west-1"), "https://truststore.pki.rds.amazonaws.com/global/global-bundle.pem");
        assert_eq!(ca_bundle_url(None), Some(bundle("eu-west-1")));
        assert!(bundle("us-gov-east-1").contains("//truststore.pki.us-gov-west-1.rds.amazonaws.com/"));
        assert!(bundle("cn-northwest-1").contains("//rds-truststore.s3.cn-north-1.amazonaws.com.cn/"));
        assert_eq!((partition(Some("us-isob-east-1")), ca_bundle_url(Some("us-isob-east-1"))), ("aws-iso-b", None));
    }
}
