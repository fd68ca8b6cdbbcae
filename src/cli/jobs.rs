//! The flags that say where to read jobs, and which.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use jiff::ZonedDateTime;

use super::database::DatabaseArgs;
use super::exit::Stop;
use super::login;
use super::node::require_slurm_conf;
use crate::database::authorities::Authorities;
use crate::database::login::{Login, Tls};
use crate::host::machine;
use crate::site::{Installation, Site};
use crate::slurm::job_id::JobId;
use crate::slurm::name::Name;
use crate::slurm::state::State;
use crate::source::{Filter, Source, View};
use crate::stack::region;
use crate::ui::terminal;
use crate::window::{self, Window};

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum SourceKind {
    /// The database if slurmdbd.conf can be read or database flags are given, else sacct
    #[default]
    Auto,
    /// Needs no login, and obeys PrivateData
    Sacct,
    /// Reads slurmdbd's tables, much faster
    Database,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Csv,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Jobs")]
pub struct SourceArgs {
    /// Where to read the jobs
    #[arg(long, value_enum, default_value_t)]
    pub source: SourceKind,
    /// Clusters to read, or `all` [default: this one]
    #[arg(long, short = 'M', short_alias = 'c', value_name = "NAMES", value_delimiter = ',')]
    pub cluster: Vec<String>,
    /// Read from the Aurora cluster's reader endpoint
    #[arg(long)]
    pub reader: bool,
    #[command(flatten)]
    pub database: DatabaseArgs,
}

pub struct Records {
    pub source: Source,
    pub clusters: Vec<Name>,
    pub site: Arc<Site>,
}

#[derive(Debug, thiserror::Error)]
#[error("job {ids} was not found in the accounting records ({why})")]
pub struct NotFound {
    ids: String,
    why: &'static str,
}

impl Records {
    /// Why these may not be all of the records.
    pub async fn caveat(&self) -> Result<Option<&'static str>> {
        Ok(match self.source.view().await? {
            View::Whole => None,
            View::Narrowed => {
                Some("PrivateData hides other people's jobs from you, so this is only a part of the records")
            }
            View::Unknown => Some("PrivateData may hide other people's jobs from you; this Slurm does not say"),
        })
    }

    pub async fn not_found(&self, ids: &[JobId]) -> Result<NotFound> {
        let why = self.caveat().await?.unwrap_or("a new job takes some seconds to appear");
        Ok(NotFound { ids: ids.iter().map(JobId::to_string).collect::<Vec<_>>().join(", "), why })
    }
}

impl SourceArgs {
    pub async fn open(&self, installation: Option<Installation>) -> Result<Records> {
        self.open_with_default(installation, false).await
    }

    /// With `all_by_default`, no `--cluster` means every cluster.
    pub async fn open_with_default(&self, installation: Option<Installation>, all_by_default: bool) -> Result<Records> {
        let has_conf = installation.is_some();
        let site = Arc::new(Site::for_reading(installation));
        if has_conf {
            require_slurm_conf(&site)?;
        }
        let mut source = match self.login(&site).await? {
            Some(login) => Source::database(login).await?,
            None => Source::sacct(site.clone()),
        };
        let clusters = self.clusters(&mut source, &site, all_by_default).await?;
        Ok(Records { source, clusters, site })
    }

    /// `None` stands for sacct.
    async fn login(&self, site: &Site) -> Result<Option<Login>> {
        let flags = &self.database;
        let is_complete = flags.outputs.is_some()
            || flags.aws.stack.is_some()
            || flags.db_secret.is_some()
            || flags.db_password_file.is_some();
        let is_flagged = is_complete
            || self.reader
            || flags.db_port.is_some()
            || [&flags.db_host, &flags.db_user, &flags.db_name, &flags.db_ca, &flags.aws.region, &flags.aws.profile]
                .iter()
                .any(|flag| flag.is_some());
        let is_asked_for = is_flagged || self.source == SourceKind::Database;
        let mut login = match self.source {
            SourceKind::Sacct if is_flagged => bail!(Stop::Usage("--source sacct takes no database flags".into())),
            SourceKind::Sacct => return Ok(None),
            _ if is_complete || (is_flagged && !site.dbd.exists()) => login::login(flags, site).await?,
            SourceKind::Auto if !site.dbd.exists() => return Ok(None),
            _ => match self.slurmdbds_login(site).await {
                Ok(login) => login,
                Err(error) if is_asked_for => return Err(error),
                Err(error) => {
                    terminal::note(format_args!("Reading through sacct, which is slower: {error:#}"));
                    return Ok(None);
                }
            },
        };
        if self.reader {
            let host = &login.address.host;
            login.address.host = region::reader_endpoint(host).ok_or_else(|| {
                Stop::Usage(format!("--reader needs an Aurora cluster's endpoint, and {host} is none"))
            })?;
        }
        Ok(Some(login))
    }

    async fn slurmdbds_login(&self, site: &Site) -> Result<Login> {
        let flags = &self.database;
        let hint = "failed to find the database (run this as root on the controller, or pass --stack or --outputs)";
        let mut login = site.storage_login().await.context(hint)?;
        let address = &mut login.address;
        for (value, flag) in [
            (&mut address.host, &flags.db_host),
            (&mut address.user, &flags.db_user),
            (&mut address.schema, &flags.db_name),
        ] {
            flag.iter().for_each(|flag| value.clone_from(flag));
        }
        address.port = flags.db_port.unwrap_or(address.port);
        if let Some(source) = &flags.db_ca {
            login.tls = Tls::Verified(Authorities::fetch(source).await?);
        }
        let host = &login.address.host;
        let is_here = host.starts_with("unix:") || machine::is_loopback(host) || site.machine.is_named(host);
        if !is_here && !matches!(login.tls, Tls::Verified(_)) {
            bail!("slurmdbd.conf names no CA that could vouch for {host}; pass one with --db-ca");
        }
        Ok(login)
    }

    async fn clusters(&self, source: &mut Source, site: &Site, all_by_default: bool) -> Result<Vec<Name>> {
        let mut named: Vec<Name> = self.cluster.iter().map(|name| name.trim().to_lowercase().into()).collect();
        let wants_all = named.contains(&"all".into()) || (named.is_empty() && all_by_default);
        let here = Name::from(site.cluster());
        if matches!(source, Source::Sacct(_)) && !wants_all && named.iter().all(|name| *name == here) {
            return Ok(vec![here]);
        }
        let known = source.clusters().await?;
        if wants_all || (named.is_empty() && here.is_empty() && known.len() == 1) {
            return Ok(known);
        }
        named.extend(named.is_empty().then_some(here));
        named.sort_unstable();
        named.dedup();
        let choices = known.iter().map(Name::as_str).collect::<Vec<_>>().join(", ");
        match named.iter().find(|name| !known.contains(name)) {
            None => Ok(named),
            Some(_) if known.is_empty() => bail!("the records hold no cluster yet; `slurmacct doctor` says why"),
            Some(name) if name.is_empty() => {
                bail!(Stop::Usage(format!("choose with --cluster among {choices} and all")))
            }
            Some(name) => bail!("the records hold no cluster named {name}; choose with --cluster among {choices}"),
        }
    }
}

#[derive(clap::Args, Clone, Copy)]
#[command(next_help_heading = "Jobs")]
pub struct WindowArgs {
    /// From this local time: 2026-06, 2026-06-01, "2026-06-01 14:30", 7d, 12h, today
    #[arg(long, short = 'S', value_name = "TIME", value_parser = moment, allow_hyphen_values = true)]
    pub since: Option<i64>,
    /// Up to this time, without it [default: now]
    #[arg(long, short = 'E', value_name = "TIME", value_parser = moment, allow_hyphen_values = true)]
    pub until: Option<i64>,
}

pub fn moment(text: &str) -> Result<i64, &'static str> {
    window::moment(text, &ZonedDateTime::now()).ok_or(window::FORMS)
}

impl WindowArgs {
    /// `default_since` is given the window's end. The present second is inside a window that has no `--until`.
    pub fn window(self, now: i64, default_since: impl FnOnce(i64) -> i64) -> Result<Window> {
        let until = self.until.unwrap_or(now + 1);
        let since = self.since.unwrap_or_else(|| default_since(until));
        if since >= until {
            let end = if self.until.is_some() { "--until, which is itself left out" } else { "now" };
            bail!(Stop::Usage(format!("--since must be before {end}")));
        }
        Ok(since..until)
    }

    /// By default, the month in which it ends.
    pub fn window_or_month(self, now: &ZonedDateTime) -> Result<Window> {
        let zone = now.time_zone();
        let month = |until| window::start_of(window::local(until - 1, zone).date().first_of_month(), zone);
        self.window(now.timestamp().as_second(), month)
    }
}

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Jobs")]
pub struct FilterArgs {
    /// Only these users' jobs, by name or uid
    #[arg(long, short, value_name = "NAMES", value_delimiter = ',')]
    user: Vec<String>,
    /// Only these accounts' jobs, without their sub-accounts'
    #[arg(long, short = 'A', value_name = "NAMES", value_delimiter = ',')]
    account: Vec<String>,
    /// Only the jobs in these partitions
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    partition: Vec<String>,
    /// Only the jobs that are now in these states, such as COMPLETED,FAILED
    #[arg(long, value_name = "STATES", value_delimiter = ',')]
    state: Vec<State>,
}

impl FilterArgs {
    pub fn filter(&self) -> Filter {
        let names = |names: &[String]| names.iter().map(|name| name.trim().into()).collect();
        Filter {
            users: names(&self.user),
            accounts: names(&self.account),
            partitions: names(&self.partition),
            states: self.state.clone(),
        }
    }
}
