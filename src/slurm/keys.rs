//! Which keys each Slurm release accepts, from the option tables of 22.05 to 26.05.

use super::version::Version;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Accepted,
    /// Logged as an error, and ignored.
    Defunct,
    /// The daemon refuses to start.
    Rejected,
}

pub struct Keys {
    always: &'static str,
    /// Keys, and their status from a release on. Before their first entry they are rejected.
    history: &'static [(Version, Status, &'static str)],
}

impl Keys {
    pub fn status(&self, key: &str, version: Version) -> Status {
        if has(self.always, key) {
            return Status::Accepted;
        }
        let version = version.max(Version::OLDEST);
        let latest = self.history.iter().rfind(|(since, _, keys)| *since <= version && has(keys, key));
        latest.map_or(Status::Rejected, |&(_, status, _)| status)
    }

    /// The key that an unknown one is probably a slip for.
    pub fn nearest(&self, key: &str) -> Option<&'static str> {
        let distance = |known: &&str| strsim::damerau_levenshtein(&known.to_lowercase(), &key.to_lowercase());
        self.always.split(' ').min_by_key(distance).filter(|known| distance(known) <= 2)
    }
}

fn has(keys: &str, key: &str) -> bool {
    keys.split(' ').any(|known| known.eq_ignore_ascii_case(key))
}

/// Whether more pairs may follow this key on its line.
pub fn takes_attributes(key: &str) -> bool {
    has("DownNodes FrontendName NodeName NodeSet PartitionName PowerAction", key)
}

/// Whether defining this key again adds to it.
pub fn repeats(key: &str, version: Version) -> bool {
    takes_attributes(key)
        || has("SlurmctldHost", key)
        || (version >= Version(24, 5) && has("Epilog EpilogSlurmctld Prolog PrologSlurmctld", key))
}

pub const SLURM_CONF: Keys = Keys {
    always: SLURM_CONF_ALWAYS,
    history: &[
        (
            Version(22, 5),
            Status::Accepted,
            "AccountingStorageUser CoreSpecPlugin ExtSensorsFreq ExtSensorsType FrontendName GetEnvTimeout \
             JobCredentialPrivateKey JobCredentialPublicCertificate PowerParameters PowerPlugin SlurmctldPlugstack",
        ),
        (Version(22, 5), Status::Defunct, "FastSchedule SchedulerAuth"),
        (Version(23, 2), Status::Accepted, "MaxBatchRequeue PreemptParameters SuspendExcStates"),
        (Version(23, 2), Status::Rejected, "SlurmctldPlugstack"),
        (
            Version(23, 11),
            Status::Defunct,
            "ExtSensorsFreq ExtSensorsType JobCredentialPrivateKey JobCredentialPublicCertificate",
        ),
        (Version(24, 5), Status::Accepted, "HashPlugin TLSParameters TLSType"),
        (Version(24, 5), Status::Defunct, "CoreSpecPlugin PowerParameters PowerPlugin"),
        (Version(24, 5), Status::Rejected, "SchedulerAuth"),
        (Version(24, 11), Status::Accepted, "CertmgrParameters CertmgrType DataParserParameters"),
        (Version(25, 5), Status::Accepted, "CertgenParameters CertgenType EpilogTimeout PrologTimeout"),
        (Version(25, 5), Status::Defunct, "GetEnvTimeout"),
        (Version(25, 5), Status::Rejected, "FrontendName"),
        (
            Version(25, 11),
            Status::Accepted,
            "CliFilterParameters HttpParserType JobCompPassScript MetricsType NamespaceType UrlParserType",
        ),
        (Version(25, 11), Status::Defunct, "AccountingStorageUser"),
        (
            Version(26, 5),
            Status::Accepted,
            "HealthCheckTimeout LicenseParameters MetricsAuthUsers MetricsParameters PowerAction \
             SlurmctldHttpAuthParameters SlurmdHttpAuthParameters",
        ),
    ],
};

pub const SLURMDBD_CONF: Keys = Keys {
    always: SLURMDBD_CONF_ALWAYS,
    history: &[
        (Version(23, 2), Status::Accepted, "AllResourcesAbsolute"),
        (Version(24, 5), Status::Accepted, "DisableCoordDBD HashPlugin TLSParameters TLSType"),
        (Version(25, 11), Status::Accepted, "DisableArchiveCommands MaxPurgeLimit StoragePassScript"),
        (
            Version(26, 5),
            Status::Accepted,
            "ArchiveJobEnv ArchiveJobScript DisableRollups PurgeJobEnvAfter PurgeJobScriptAfter",
        ),
    ],
};

const SLURM_CONF_ALWAYS: &str = "\
    AccountingStorageBackupHost AccountingStorageEnforce AccountingStorageExternalHost AccountingStorageHost \
    AccountingStorageParameters AccountingStoragePass AccountingStoragePort AccountingStorageTRES \
    AccountingStorageType AccountingStoreFlags AcctGatherEnergyType AcctGatherFilesystemType \
    AcctGatherInfinibandType AcctGatherInterconnectType AcctGatherNodeFreq AcctGatherProfileType \
    AllowSpecResourcesUsage AuthAltParameters AuthAltTypes AuthInfo AuthType BackupAddr BackupController \
    BatchStartTimeout BcastExclude BcastParameters BurstBufferParameters BurstBufferType CliFilterPlugins \
    ClusterName CommunicationParameters CompleteWait ControlAddr ControlMachine CpuFreqDef CpuFreqGovernors CredType \
    CryptoType DebugFlags DefCPUPerGPU DefMemPerCPU DefMemPerGPU DefMemPerNode DependencyParameters DisableRootJobs \
    DownNodes EioTimeout EnforcePartLimits Epilog EpilogMsgTime EpilogSlurmctld FairShareDampeningFactor \
    FederationParameters FirstJobId GpuFreqDef GresTypes GroupUpdateForce GroupUpdateTime HealthCheckInterval \
    HealthCheckNodeState HealthCheckProgram InactiveLimit InteractiveStepOptions JobAcctGatherFrequency \
    JobAcctGatherParams JobAcctGatherType JobCompHost JobCompLoc JobCompParams JobCompPass JobCompPort JobCompType \
    JobCompUser JobContainerType JobFileAppend JobRequeue JobSubmitPlugins KeepAliveTime KillOnBadExit KillWait \
    LaunchParameters LaunchType Licenses LogTimeFormat MCSParameters MCSPlugin MailDomain MailProg MaxArraySize \
    MaxDBDMsgs MaxJobCount MaxJobId MaxMemPerCPU MaxMemPerNode MaxNodeCount MaxStepCount MaxTasksPerNode \
    MessageTimeout MinJobAge MpiDefault MpiParams NodeFeaturesPlugins NodeName NodeSet OverTimeLimit PartitionName \
    PlugStackConfig PluginDir PrEpParameters PrEpPlugins PreemptExemptTime PreemptMode PreemptType \
    PriorityCalcPeriod PriorityDecayHalfLife PriorityFavorSmall PriorityFlags PriorityMaxAge PriorityParameters \
    PrioritySiteFactorParameters PrioritySiteFactorPlugin PriorityType PriorityUsageResetPeriod PriorityWeightAge \
    PriorityWeightAssoc PriorityWeightFairshare PriorityWeightJobSize PriorityWeightPartition PriorityWeightQOS \
    PriorityWeightTRES PrivateData ProctrackType Prolog PrologEpilogTimeout PrologFlags PrologSlurmctld \
    PropagatePrioProcess PropagateResourceLimits PropagateResourceLimitsExcept RebootProgram ReconfigFlags \
    RequeueExit RequeueExitHold ResumeFailProgram ResumeProgram ResumeRate ResumeTimeout ResvEpilog ResvOverRun \
    ResvProlog ReturnToService RoutePlugin SbcastParameters SchedulerParameters SchedulerTimeSlice SchedulerType \
    ScronParameters SelectType SelectTypeParameters SlurmSchedLogFile SlurmSchedLogLevel SlurmUser SlurmctldAddr \
    SlurmctldDebug SlurmctldHost SlurmctldLogFile SlurmctldParameters SlurmctldPidFile SlurmctldPort \
    SlurmctldPrimaryOffProg SlurmctldPrimaryOnProg SlurmctldSyslogDebug SlurmctldTimeout SlurmdDebug SlurmdLogFile \
    SlurmdParameters SlurmdPidFile SlurmdPort SlurmdSpoolDir SlurmdSyslogDebug SlurmdTimeout SlurmdUser SrunEpilog \
    SrunPortRange SrunProlog StateSaveLocation SuspendExcNodes SuspendExcParts SuspendProgram SuspendRate \
    SuspendTime SuspendTimeout SwitchParameters SwitchType TCPTimeout TaskEpilog TaskPlugin TaskPluginParam \
    TaskProlog TmpFS TopologyParam TopologyPlugin TrackWCKey TreeWidth UnkillableStepProgram UnkillableStepTimeout \
    UsePAM VSizeFactor WaitTime X11Parameters";

const SLURMDBD_CONF_ALWAYS: &str = "\
    AllowNoDefAcct ArchiveDir ArchiveEvents ArchiveJobs ArchiveResvs ArchiveScript ArchiveSteps ArchiveSuspend \
    ArchiveTXN ArchiveUsage AuthAltParameters AuthAltTypes AuthInfo AuthType CommitDelay CommunicationParameters \
    DbdAddr DbdBackupHost DbdHost DbdPort DebugFlags DebugLevel DebugLevelSyslog DefaultQOS JobPurge LogFile \
    LogTimeFormat MaxQueryTimeRange MessageTimeout Parameters PidFile PluginDir PrivateData PurgeEventAfter \
    PurgeEventMonths PurgeJobAfter PurgeJobMonths PurgeResvAfter PurgeStepAfter PurgeStepMonths PurgeSuspendAfter \
    PurgeSuspendMonths PurgeTXNAfter PurgeTXNMonths PurgeUsageAfter PurgeUsageMonths SlurmUser StepPurge \
    StorageBackupHost StorageHost StorageLoc StorageParameters StoragePass StoragePort StorageType StorageUser \
    TCPTimeout TrackSlurmctldDown TrackWCKey";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_follows_its_history() {
        assert_eq!(SLURM_CONF.status("accountingstorageuser", Version(24, 11)), Status::Accepted);
        assert_eq!(SLURM_CONF.status("AccountingStorageUser", Version(26, 5)), Status::Defunct);
        assert_eq!(SLURM_CONF.status("AccountingStorageLoc", Version(22, 5)), Status::Rejected);
        assert_eq!(SLURM_CONF.status("SallocDefaultCommand", Version(23, 11)), Status::Rejected);
        assert_eq!(SLURM_CONF.status("DefCpuPerGPU", Version(22, 5)), Status::Accepted);
        assert_eq!(SLURM_CONF.status("DefMemPerGPU", Version(25, 5)), Status::Accepted);
        assert_eq!(SLURMDBD_CONF.status("StoragePassScript", Version(24, 11)), Status::Rejected);
        assert_eq!(SLURMDBD_CONF.status("StoragePassScript", Version(27, 5)), Status::Accepted);
        assert_eq!(SLURMDBD_CONF.nearest("StoragHost"), Some("StorageHost"));
    }
}
