//! `deploy`'s flags. None has a default here, so that an update can tell which were given.

use crate::cli::aws::AwsArgs;
use crate::cli::changes::ChangeArgs;
use crate::stack::limits;
use crate::stack::parameters::{Key, Request};

#[derive(clap::Args)]
#[command(after_help = "An update keeps every value that is not given. The defaults are for a new stack.

Example:
  slurmacct deploy --vpc vpc-0a1b2c3d --subnets subnet-0a1b2c3d,subnet-4e5f6a7b
  slurmacct deploy --allow-security-group sg-0a1b2c3d --max-capacity 8")]
pub struct DeployArgs {
    /// The controller's VPC
    #[arg(long, value_name = "ID", value_parser = limits::vpc)]
    vpc: Option<String>,
    /// Private subnets of that VPC, in two zones or more: with commas or spaces between, or repeated
    #[arg(long, value_name = "ID,ID", num_args = 1.., value_parser = |text: &str| listed(text, limits::subnet))]
    subnets: Vec<Ids>,
    /// Let the members of an existing security group connect too (repeatable)
    #[arg(long, value_name = "SG", num_args = 1.., value_parser = |text: &str| listed(text, limits::security_group))]
    allow_security_group: Vec<Ids>,
    /// Stop allowing a security group (repeatable)
    #[arg(long, value_name = "SG", num_args = 1.., value_parser = |text: &str| listed(text, limits::security_group))]
    revoke_security_group: Vec<Ids>,
    /// The user that slurmdbd logs in as [default: clusteradmin]
    #[arg(long, value_name = "NAME", value_parser = limits::admin_user)]
    pub admin_user: Option<String>,
    /// The cluster's name in RDS [default: made from the stack's name]
    #[arg(long, value_name = "NAME", value_parser = limits::db_identifier)]
    db_identifier: Option<String>,
    /// The least capacity, billed around the clock [default: 0.5]
    #[arg(long, value_name = "ACU", value_parser = limits::min_capacity)]
    min_capacity: Option<String>,
    /// The most capacity [default: 4]
    #[arg(long, value_name = "ACU", value_parser = limits::max_capacity)]
    max_capacity: Option<String>,
    /// A full version, or its start, such as 8.4 [default: the newest of the 8.0 line]
    #[arg(long, value_name = "VERSION")]
    pub engine_version: Option<String>,
    /// How long automatic backups are kept [default: 7]
    #[arg(long, value_name = "DAYS", value_parser = clap::value_parser!(u8).range(1..=35))]
    backup_days: Option<u8>,
    /// Encrypt the storage with this key [default: RDS's own]
    #[arg(long, value_name = "ARN", value_parser = limits::kms_key)]
    kms_key: Option<String>,
    /// Start from a snapshot, such as the one that destroy kept
    #[arg(long, value_name = "ID", value_parser = limits::snapshot)]
    from_snapshot: Option<String>,
    /// Add a reader in another zone, which takes over when the writer fails
    #[arg(long, conflicts_with = "no_replica")]
    replica: bool,
    /// Remove the reader
    #[arg(long)]
    no_replica: bool,
    /// Add a Secrets Manager endpoint, for a VPC with no route out
    #[arg(long, conflicts_with = "no_secrets_endpoint")]
    pub secrets_endpoint: bool,
    /// Remove that endpoint
    #[arg(long)]
    no_secrets_endpoint: bool,
    /// Tag the stack and its resources (repeatable)
    #[arg(long, value_name = "KEY=VALUE", value_parser = limits::tag)]
    tag: Vec<(String, String)>,
    /// Remove a tag (repeatable)
    #[arg(long, value_name = "KEY", value_parser = limits::tag_key)]
    untag: Vec<String>,
    #[command(flatten)]
    pub aws: AwsArgs,
    #[command(flatten)]
    pub change: ChangeArgs,
}

/// The ids in one argument.
#[derive(Clone)]
struct Ids(Vec<String>);

/// The aws CLI's text output, passed in quotes, has tabs and line breaks between them.
fn listed(text: &str, check: fn(&str) -> Result<String, &'static str>) -> Result<Ids, &'static str> {
    let items = text.split(|c: char| c == ',' || c.is_whitespace()).filter(|item| !item.is_empty());
    items.map(check).collect::<Result<_, _>>().map(Ids)
}

impl DeployArgs {
    pub fn request(&self) -> Request {
        let values = [
            (Key::VpcId, self.vpc.clone()),
            (Key::AdminUser, self.admin_user.clone()),
            (Key::DbIdentifier, self.db_identifier.clone()),
            (Key::MinCapacity, self.min_capacity.clone()),
            (Key::MaxCapacity, self.max_capacity.clone()),
            (Key::BackupDays, self.backup_days.map(|days| days.to_string())),
            (Key::KmsKey, self.kms_key.clone()),
            (Key::SnapshotId, self.from_snapshot.clone()),
            (Key::Replica, (self.replica || self.no_replica).then(|| self.replica.to_string())),
            (Key::ReaderZone, self.no_replica.then(String::new)),
            (Key::SecretsEndpointSubnetIds, self.no_secrets_endpoint.then(String::new)),
        ];
        let items = |lists: &[Ids]| lists.iter().flat_map(|Ids(ids)| ids).cloned().collect();
        Request {
            values: values.into_iter().filter_map(|(key, value)| Some((key, value?))).collect(),
            subnets: items(&self.subnets),
            allow: items(&self.allow_security_group),
            revoke: items(&self.revoke_security_group),
            tags: self.tag.clone(),
            untag: self.untag.clone(),
        }
    }
}
