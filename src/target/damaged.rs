//! The editors of users' YAML and JSON, on the examples with slips of the hand in them.

use proptest::prelude::*;
use proptest::sample::Index;

use super::{hyperpod_api, parallelcluster};
use crate::database::address::Address;
use crate::slurm::seeded;

/// The example, with a few of its characters replaced or dropped.
fn damaged(example: &'static str) -> impl Strategy<Value = String> {
    prop::collection::vec((any::<Index>(), r#"[ \n"'\[\]{}:,#&*|~é1-]{0,2}"#), 0..4).prop_map(|slips| {
        let mut characters: Vec<char> = example.chars().collect();
        for (place, typed) in slips {
            let at = place.index(characters.len());
            characters.splice(at..=at, typed.chars());
        }
        characters.into_iter().collect()
    })
}

fn address() -> Address {
    Address { host: "db.example".into(), port: 3306, user: "admin".into(), schema: "history".into() }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_cluster_yaml_is_refused_or_settles(text in damaged(include_str!("../../examples/cluster.yaml"))) {
        let address = &address();
        let settings = parallelcluster::Settings { address, names_schema: true, secret_arn: "arn:a", client_group: Some("sg-1") };
        if let Ok(once) = parallelcluster::merge(&text, &settings) {
            prop_assert!(once.text.contains("db.example:3306"));
            prop_assert_eq!(parallelcluster::merge(&once.text, &settings).unwrap().text, once.text);
        }
    }

    #[test]
    fn a_request_is_refused_or_settles(text in damaged(include_str!("../../examples/create_cluster.json"))) {
        let address = &address();
        let settings =
            hyperpod_api::Settings { cluster: None, address, names_schema: true, json_secret_arn: "arn:a", client_group: None };
        if let Ok(once) = hyperpod_api::merge(&text, &settings) {
            prop_assert!(once.text.contains(r#""Endpoint": "db.example""#));
            // Spaced otherwise than we would write it, so that writing it again would show.
            let spaced = once.text.replace(",\n", " ,\n\n");
            prop_assert_eq!(hyperpod_api::merge(&spaced, &settings).unwrap().text, spaced);
        }
    }
}
