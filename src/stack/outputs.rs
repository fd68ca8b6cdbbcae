//! A stack's outputs under one set of names, whichever template made it and however they were saved.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

/// The fields are the keys of `status --format json`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Outputs {
    pub host: Option<String>,
    pub port: Option<u16>,
    pub user: Option<String>,
    pub secret_arn: Option<String>,
    pub json_secret_arn: Option<String>,
    pub client_security_group: Option<String>,
    pub database_security_group: Option<String>,
    pub db_identifier: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum OutputsError {
    #[error(
        "it is not JSON ({0}); save `slurmacct status --format json` or `aws cloudformation describe-stacks --output json`"
    )]
    Json(serde_json::Error),
    #[error(
        "it names no database; save `slurmacct status --format json` or `aws cloudformation describe-stacks` once the stack is complete"
    )]
    NoDatabase,
    #[error("it describes {0} stacks; choose one with --stack")]
    Several(usize),
    #[error("its port, {0:?}, is not a number from 1 to 65535")]
    Port(String),
}

impl Outputs {
    /// Each value is looked up under our JSON key, the Aurora templates' key, and the multi-head template's key,
    /// in any case.
    pub fn from_pairs(pairs: &BTreeMap<String, String>) -> Result<Self, OutputsError> {
        let find = |keys: &[&str]| {
            let named = |key: &&str| pairs.iter().find(|(name, _)| name.trim().eq_ignore_ascii_case(key));
            keys.iter().filter_map(named).map(|(_, value)| value.trim().to_owned()).find(|value| !value.is_empty())
        };
        let port = |text: String| text.parse().ok().filter(|port| *port > 0).ok_or(OutputsError::Port(text));
        Ok(Self {
            host: find(&["host", "DatabaseHost", "SlurmDBEndpointAddress"]),
            port: find(&["port", "DatabasePort", "SlurmDBEndpointPort"]).map(port).transpose()?,
            user: find(&["user", "DatabaseAdminUser", "SlurmDBUsername"]),
            secret_arn: find(&["secret_arn", "DatabaseSecretArn", "SlurmDBSecretArn"]),
            json_secret_arn: find(&["json_secret_arn", "DatabaseJsonSecretArn", "SlurmDBSecretArn"]),
            client_security_group: find(&["client_security_group", "DatabaseClientSecurityGroup"]),
            database_security_group: find(&["database_security_group", "DatabaseClusterSecurityGroup"]),
            db_identifier: find(&["db_identifier", "ClusterName"]),
        })
    }

    /// HyperPod's multi-head stack has an instance and no cluster. An endpoint starts with its owner's identifier.
    pub fn lone_instance(&self) -> Option<&str> {
        Some(self.host.as_ref().filter(|_| self.db_identifier.is_none())?.split_once('.')?.0)
    }

    /// Reads our own status, or describe-stacks' answer: whole, one stack of it, or just its list of outputs.
    pub fn from_saved(text: &str, stack_name: &str) -> Result<Self, OutputsError> {
        let saved: Value = serde_json::from_str(text).map_err(OutputsError::Json)?;
        let stack = match field(&saved, "Stacks").and_then(Value::as_array).map(Vec::as_slice) {
            None | Some([]) => &saved,
            Some([only]) => only,
            Some(all) => {
                let is_named = |one: &&Value| field(one, "StackName").is_some_and(|name| name == stack_name);
                all.iter().find(is_named).ok_or(OutputsError::Several(all.len()))?
            }
        };
        let outputs = Self::from_pairs(&pairs(field(stack, "Outputs").unwrap_or(stack)).into_iter().collect())?;
        if outputs.host.is_some() { Ok(outputs) } else { Err(OutputsError::NoDatabase) }
    }
}

fn field<'a>(object: &'a Value, key: &str) -> Option<&'a Value> {
    object.as_object()?.iter().find_map(|(name, value)| name.eq_ignore_ascii_case(key).then_some(value))
}

fn pairs(saved: &Value) -> Vec<(String, String)> {
    let pair = |key: &str, value: &Value| match value {
        Value::String(text) => Some((key.to_owned(), text.clone())),
        Value::Number(number) => Some((key.to_owned(), number.to_string())),
        _ => None,
    };
    match saved {
        // `--query 'Stacks[].Outputs'` wraps the list in another.
        Value::Array(list) if matches!(list[..], [Value::Array(_)]) => pairs(&list[0]),
        Value::Array(list) => {
            list.iter().filter_map(|one| pair(field(one, "OutputKey")?.as_str()?, field(one, "OutputValue")?)).collect()
        }
        Value::Object(fields) => fields.iter().filter_map(|(key, value)| pair(key, value)).collect(),
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    #[test]
    fn of_several_stacks_only_the_named_one_is_read() {
        let stack =
            |name: &str| json!({"StackName": name, "Outputs": [{"OutputKey": "DatabaseHost", "OutputValue": name}]});
        let saved = json!({"Stacks": [stack("a"), stack("b")]}).to_string();
        assert_eq!(Outputs::from_saved(&saved, "b").unwrap().host.unwrap(), "b");
        assert!(matches!(Outputs::from_saved(&saved, "c"), Err(OutputsError::Several(2))));
    }

    #[test]
    fn keys_are_read_in_any_case() {
        let saved = r#"{"stacks": [{"outputs": [{"outputKey": "databasehost", "outputValue": "h"}]}]}"#;
        for saved in [saved, r#"{"HOST": "h"}"#] {
            assert_eq!(Outputs::from_saved(saved, "").unwrap().host.unwrap(), "h");
        }
    }

    #[test]
    fn a_wrong_file_is_refused() {
        assert!(matches!(Outputs::from_saved("null", ""), Err(OutputsError::NoDatabase)));
        assert!(matches!(Outputs::from_saved(r#"{"host": "h", "port": 70000}"#, ""), Err(OutputsError::Port(_))));
        assert!(matches!(Outputs::from_saved(&"[".repeat(100_000), ""), Err(OutputsError::Json(_))));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn every_saved_form_reads_the_same(host in "[!-~]{1,40}", port in 1..=u16::MAX, user in "[!-~]{1,16}") {
            let list = json!([
                {"OutputKey": "DatabasePort", "OutputValue": port.to_string()},
                {"OutputKey": "DatabaseHost", "OutputValue": host},
                {"OutputKey": "DatabaseAdminUser", "OutputValue": user},
            ]);
            let wanted = Outputs { host: Some(host), port: Some(port), user: Some(user), ..Outputs::default() };
            let forms = [json!(wanted), json!({"Stacks": [{"Outputs": list}]}), json!({"Outputs": list}), json!([list]), list];
            for form in forms {
                prop_assert_eq!(&Outputs::from_saved(&form.to_string(), "").unwrap(), &wanted);
            }
        }
    }
}
