//! A controller's files, rendered away from any controller, and the stored journal.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::support::process::at_terminal;
use crate::support::run::{Run, in_repository, slurmacct};

const PASSWORD: &str = "s3cret #1\\";
const SITE: &str = "ClusterName=ml\nSlurmctldHost=head(10.1.2.3)\nSlurmUser=slurm\nGresTypes=efa\nInclude nodes.conf\n";

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let usual = [("password", PASSWORD), ("slurm.conf", SITE), ("nodes.conf", "NodeName=n[1-4] Gres=gpu:h100:8\n")];
    usual.iter().chain(files).for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    folder
}

/// The slurm.conf is always the test's own, since the machine may have one too.
fn render(folder: &TempDir, line: &str) -> Command {
    let mut command = slurmacct();
    command.arg("render").args(line.split(' ').map(|word| word.replace('@', &format!("{}/", folder.path().display()))));
    command
        .arg("--outputs")
        .arg(in_repository("examples/outputs.json"))
        .arg("--db-password-file")
        .arg(folder.path().join("password"));
    command.env("SLURM_CONF", folder.path().join("slurm.conf")).args(["--slurm-version", "24.11"]);
    command
}

fn read(folder: &TempDir, name: &str) -> String {
    fs::read_to_string(folder.path().join(name)).unwrap()
}

#[test]
fn out_writes_every_file_and_touches_nothing_else() {
    let site = folder(&[]);
    render(&site, "hyperpod --out @out").run().ok().says("curl -fsSL").says("truststore.pki.rds").never_says("s3cret");
    let expected = |name: &str| fs::read_to_string(in_repository("tests/fixtures/rendered").join(name)).unwrap();
    for name in ["slurmdbd.conf", "slurm.conf"] {
        assert_eq!(
            read(&site, &format!("out/{name}")).replace(site.path().to_str().unwrap(), "/etc/slurm"),
            expected(name)
        );
    }
    assert!(read(&site, "out/slurmdbd.service").contains("slurmdbd -D -s"));
    assert_eq!(fs::metadata(site.path().join("out/slurmdbd.conf")).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(read(&site, "slurm.conf"), SITE);
    assert!(!site.path().join("slurmdbd.conf").exists());

    let ca = fs::read_to_string(in_repository("examples/ca.pem")).unwrap();
    let site = folder(&[("ca.pem", &format!("\u{feff}{}", ca.replace('\n', "\r\n")))]);
    render(&site, "controller --out @out --db-ca @ca.pem").run().ok().never_says("curl");
    assert_eq!(read(&site, "out/slurmdbd-ca.pem"), ca);
}

#[test]
fn the_password_is_printed_only_on_request() {
    let site = folder(&[]);
    assert_eq!(render(&site, "slurmdbd").run().exits(4).says("--show-password").stdout, "");
    render(&site, "slurmdbd --show-password").run().ok().says("StoragePass=\"s3cret \\#1\\\\\"\n");
    at_terminal(&render(&site, "slurmdbd"), "StoragePass=", "").ok().says("StoragePass=********").never_says("s3cret");
}

#[test]
fn the_block_needs_no_database() {
    let site = folder(&[(
        "nodes.conf",
        "NodeName=a Gres=gpu:l4:1\nPartitionName=p TRESBillingWeights=\"CPU=1,License/x=2\"\n",
    )]);
    let mut block = slurmacct();
    block
        .args(["render", "slurm-conf", "--slurm-version", "26.05", "--slurm-conf"])
        .arg(site.path().join("slurm.conf"));
    block
        .run()
        .ok()
        .says("AccountingStorageTRES=gres/gpu,gres/gpu:l4,License/x\n")
        .says("GresTypes=efa,gpu\n")
        .says("slurm.conf:4");
}

#[test]
fn what_cannot_be_written_safely_is_refused() {
    let site = folder(&[("key.pem", "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n")]);
    render(&site, "controller --out @out --db-host a\nStorageUser=b").run().exits(2).says("not a host name");
    render(&site, "controller --out @out --controller a\nb").run().exits(2).says("not a host name");
    render(&site, "controller --out @out --db-name my-db").run().exits(2).says("my-db");
    render(&site, "controller --out @out --db-ca @key.pem").run().exits(1).says("not a set of certificates");
    fs::write(site.path().join("password"), "s3cret \"x\"").unwrap();
    render(&site, "controller --out @out").run().exits(1).says("StoragePass").never_says("s3cret");
    assert!(!site.path().join("out").exists());
}

#[test]
fn a_site_that_cannot_be_read_whole_is_refused() {
    let site = folder(&[("nodes.conf", "Include nodes.conf\n")]);
    render(&site, "controller --out @out").run().exits(4).says("loop");
    let site = folder(&[("nodes.conf", "NodeName=a Gres=gpu:l4:1 oops\n")]);
    render(&site, "slurm-conf").run().exits(4).says("nodes.conf:1");
    let site = folder(&[("gres.conf", "\u{feff}Name=gpu Type=l4\n")]);
    render(&site, "slurm-conf").run().exits(4).says("gres.conf:1: a byte order mark");
    let site = folder(&[("slurmdbd.conf", "# ours\rStoragePass=0ld-secret\r")]);
    render(&site, "slurmdbd --show-password").run().exits(4).says("carriage returns").never_says("0ld-secret");
}

#[test]
fn a_site_of_50_000_nodes_is_read_to_its_end() {
    let features = "feature,".repeat(40);
    let node = |number| format!("NodeName=n{number} Features={features} Gres=gpu:t{}:8\r\n", number / 49_999);
    let site = folder(&[("nodes.conf", &(0..50_000).map(node).collect::<String>())]);
    render(&site, "slurm-conf").run().ok().says("=gres/gpu,gres/gpu:t0,gres/gpu:t1\n");
}

#[test]
fn a_partition_whose_ca_bundle_is_unknown_needs_one_given() {
    let site = folder(&[]);
    render(&site, "controller --out @out --region eusc-de-east-1").run().exits(2).says("aws-eusc").says("--db-ca");
    render(&site, "controller --out @out --region eusc-de-east-1 --db-ca https://ca.example/rds.pem").run().ok();
}

#[test]
fn templates_can_be_overridden_but_not_into_what_slurm_rejects() {
    let site = folder(&[(
        "accounting.conf.tera",
        "AccountingStorageHost={{ accounting_host }}\r\nAccountingStoreFlags=job_comment",
    )]);
    let block = render(&site, "slurm-conf --templates @").run().ok().stdout;
    assert_eq!(
        block,
        "# BEGIN slurmacct\nAccountingStorageHost=10.1.2.3\nAccountingStoreFlags=job_comment\n# END slurmacct\n"
    );
    for (template, words) in
        [("AccountingStorageLoc=x", "does not accept"), ("{{ nothing }}", "nothing"), ("two words", "line 1")]
    {
        fs::write(site.path().join("accounting.conf.tera"), template).unwrap();
        render(&site, "slurm-conf --templates @").run().exits(1).says(words);
    }
}

#[test]
#[ignore = "needs shellcheck; run tests/run.sh"]
fn lifecycle_scripts_pass_shellcheck_and_keep_text_as_text() {
    for authorities in [in_repository("examples/ca.pem").to_str().unwrap(), "https://ca.example/a b;$(c)"] {
        let out = tempfile::tempdir().unwrap();
        let mut command = slurmacct();
        command.args(["render", "hyperpod-lifecycle", "--db-name", "a$b", "--db-ca", authorities, "--outputs"]);
        command.arg(in_repository("examples/outputs.json")).arg("--out").arg(out.path()).run().ok();
        let scripts = ["setup_mariadb_accounting.sh", "setup_multi_head_tls.sh"];
        Command::new("shellcheck").arg("--exclude=SC2016").args(scripts).current_dir(out.path()).run().ok();
        assert!(read(&out, scripts[0]).contains("'--db-name=a$b'"));
        let block: serde_json::Value = serde_json::from_str(&read(&out, "slurm_configurations.json")).unwrap();
        assert!(block["slurm_configurations"]["slurm_database_secret_arn"].as_str().unwrap().contains("SlurmLogin"));
    }
}

#[test]
fn a_stored_journal_keeps_opening() {
    let list = |state: &Path| slurmacct().args(["rollback", "--list", "--state-dir"]).arg(state).run();
    let stored = in_repository("tests/fixtures/journal-1");
    list(&stored)
        .ok()
        .says("undone     render hyperpod, to db.test:3306/slurm_acct_db")
        .says("rollback of 1")
        .says("slurmdbd-ca.pem");

    let newer = tempfile::tempdir().unwrap();
    fs::create_dir_all(newer.path().join("changes/0001")).unwrap();
    fs::write(newer.path().join("changes/0001/entry.json"), r#"{"format": 2}"#).unwrap();
    list(newer.path()).exits(1).says("newer slurmacct");
}
