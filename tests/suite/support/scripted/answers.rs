//! Each action's answer. Every list comes two items a page, after an empty first page.

use serde_json::{Value, json};

use super::Call;
use super::world::*;

type Answer = Result<Value, Fault>;

fn missing(code: &'static str) -> Fault {
    Fault { status: 400, code, message: "it does not exist".into() }
}

/// The items from a token on, and the next token.
fn page(items: &[Value], token: &str) -> (Vec<Value>, Option<String>) {
    let Ok(start) = token.parse::<usize>() else { return (Vec::new(), Some("0".into())) };
    let end = items.len().min(start + 2);
    (items[start.min(end)..end].to_vec(), (end < items.len()).then(|| end.to_string()))
}

fn stack_list(list: &str, items: &[Value], call: &Call) -> Value {
    let (items, token) = page(items, call.get("NextToken"));
    json!({list: {"member": items}, "NextToken": token})
}

fn rds_list(item: &str, items: &[Value], call: &Call) -> Value {
    let (items, marker) = page(items, call.get("Marker"));
    json!({format!("{item}s"): {item: items}, "Marker": marker})
}

fn members(pairs: &Pairs, key: &str, value: &str) -> Value {
    json!({"member": pairs.iter().map(|pair| json!({key: pair.0, value: pair.1})).collect::<Vec<_>>()})
}

pub fn answer(world: &mut World, name: &str, call: &Call) -> Answer {
    match name {
        _ if call.action.starts_with("rds:") => rds(world, name, call),
        _ if name.contains("ChangeSet") || name == "DescribeEvents" => change_set(world, name, call),
        "GetSecretValue" => {
            let text = world.secrets.get(call.get("SecretId")).ok_or(missing("ResourceNotFoundException"))?;
            Ok(json!({"SecretString": text}))
        }
        "GetResource" => {
            let fields = world.network.get(call.get("Identifier")).ok_or(missing("ResourceNotFoundException"))?;
            Ok(json!({"ResourceDescription": {"Properties": fields.to_string()}}))
        }
        "ListResources" => {
            let ids = world.network.keys().filter(|id| id.starts_with("eni-"));
            let (items, token) =
                page(&ids.map(|id| json!({"Identifier": id})).collect::<Vec<_>>(), call.get("NextToken"));
            Ok(json!({"ResourceDescriptions": items, "NextToken": token}))
        }
        _ => stack(world, name, call),
    }
}

fn stack(world: &mut World, name: &str, call: &Call) -> Answer {
    if name == "DescribeStacks" {
        advance(world);
    }
    let is_found = |stack: &FakeStack| call.get("StackName") == STACK_ID || stack.state != "DELETE_COMPLETE";
    let stack = world.stack.clone().filter(is_found).ok_or(missing("ValidationError"))?;
    Ok(match name {
        "DescribeStacks" => json!({"Stacks": {"member": {
            "StackId": STACK_ID, "StackName": STACK, "StackStatus": stack.state,
            "EnableTerminationProtection": stack.termination_protection,
            "Parameters": members(&stack.parameters, "ParameterKey", "ParameterValue"),
            "Outputs": members(&stack.outputs, "OutputKey", "OutputValue"),
            "Tags": members(&stack.tags, "Key", "Value"),
        }}}),
        "DescribeStackEvents" => {
            stack_list("StackEvents", &world.events.iter().rev().cloned().collect::<Vec<_>>(), call)
        }
        "GetTemplate" => json!({"TemplateBody": stack.template}),
        "ListStackResources" => {
            let summary = |(id, kind, physical): &(&str, &str, &str)| {
                let last = world.events.iter().rfind(|event| event["LogicalResourceId"] == *id);
                let state = last.map_or(json!("CREATE_COMPLETE"), |event| event["ResourceStatus"].clone());
                json!({"LogicalResourceId": id, "ResourceType": kind, "PhysicalResourceId": physical, "ResourceStatus": state})
            };
            stack_list("StackResourceSummaries", &stack.resources.iter().map(summary).collect::<Vec<_>>(), call)
        }
        "DeleteStack" => {
            let cluster =
                stack.resources.iter().find(|(_, kind, _)| kind.ends_with("DBCluster") && world.cluster.is_some());
            let steps =
                cluster.into_iter().flat_map(|(id, ..)| [(*id, "DELETE_IN_PROGRESS", ""), (id, "DELETE_COMPLETE", "")]);
            world.change_sets.clear();
            begin(world, "DELETE_IN_PROGRESS", steps.chain([(STACK, "DELETE_COMPLETE", "")]).collect());
            json!({})
        }
        _ => panic!("{name} is not scripted"),
    })
}

fn begin(world: &mut World, state: &'static str, smooth: Vec<Step>) {
    let is_scripted =
        world.script.last().is_some_and(|(_, end, _)| end.starts_with("DELETE") == state.starts_with("DELETE"));
    world.pending = if is_scripted { std::mem::take(&mut world.script) } else { smooth }.into();
    world.pending.push_front((STACK, state, "User Initiated"));
    if world.lag == 0 {
        advance(world);
    }
}

/// Each look at the stack finds it further on: first begun, and then done.
fn advance(world: &mut World) {
    match world.pending.front() {
        Some(_) if world.lag > 0 => world.lag -= 1,
        Some(&(_, _, "User Initiated")) => {
            let start = world.pending.pop_front().unwrap();
            world.record(start);
        }
        _ if world.held => {}
        _ => std::mem::take(&mut world.pending).into_iter().for_each(|step| world.record(step)),
    }
}

fn change_set(world: &mut World, name: &str, call: &Call) -> Answer {
    let wanted =
        |call: &Call| (call.pairs("Parameters", "ParameterKey", "ParameterValue"), call.pairs("Tags", "Key", "Value"));
    Ok(match name {
        "CreateChangeSet" => {
            let state = world.stack.as_ref().map_or("DELETE_COMPLETE", |stack| &stack.state);
            let kind = match state {
                "DELETE_COMPLETE" | "REVIEW_IN_PROGRESS" => "CREATE",
                "CREATE_COMPLETE" | "UPDATE_COMPLETE" | "UPDATE_ROLLBACK_COMPLETE" => "UPDATE",
                _ => "none",
            };
            if call.get("ChangeSetType") != kind {
                return Err(Fault { message: format!("the stack is {state}"), ..missing("ValidationError") });
            }
            if kind == "CREATE" {
                world.stack = Some(FakeStack::default());
                world.events.clear();
                world.record((STACK, "REVIEW_IN_PROGRESS", "User Initiated"));
            }
            world.change_sets.push(call.get("ChangeSetName").into());
            world.proposal = Some(call.clone());
            json!({"Id": call.get("ChangeSetName"), "StackId": STACK_ID})
        }
        "DescribeChangeSet" => {
            let is_first_look =
                world.calls.iter().rev().nth(1).is_some_and(|last| last.action.ends_with("CreateChangeSet"));
            let stack = world.stack().clone();
            let is_empty = wanted(world.proposal.as_ref().unwrap()) == (stack.parameters, stack.tags);
            let empty = "The submitted information didn't contain changes. Submit different information to create a change set.";
            let change = |[action, id, kind, replacement]: &[&str; 4]| json!({"ResourceChange": {"Action": action, "LogicalResourceId": id, "ResourceType": kind, "Replacement": replacement}});
            let mut answer = stack_list("Changes", &world.changes.iter().map(change).collect::<Vec<_>>(), call);
            answer["StatusReason"] = json!(world.change_set_failure.or(is_empty.then_some(empty)));
            let done = if answer["StatusReason"].is_null() { "CREATE_COMPLETE" } else { "FAILED" };
            answer["Status"] = json!(if is_first_look { "CREATE_IN_PROGRESS" } else { done });
            answer
        }
        "DescribeEvents" => {
            let event = json!({"LogicalResourceId": "Database", "ValidationStatusReason": "that identifier is taken"});
            stack_list("OperationEvents", &[event], call)
        }
        "ListChangeSets" => stack_list(
            "Summaries",
            &world.change_sets.iter().map(|name| json!({"ChangeSetName": name})).collect::<Vec<_>>(),
            call,
        ),
        "DeleteChangeSet" => {
            world.change_sets.retain(|name| name != call.get("ChangeSetName"));
            json!({})
        }
        "ExecuteChangeSet" => {
            let proposal = world.proposal.take().ok_or(missing("TokenAlreadyExistsException"))?;
            let (parameters, tags) = wanted(&proposal);
            let protected = parameters["DeletionProtection"] == "true";
            world.cluster =
                Some(FakeCluster { state: "available", version: parameters["EngineVersion"].clone(), protected });
            let state = world.stack().state.clone();
            world.stack =
                Some(FakeStack { state, tags, template: proposal.get("TemplateBody").into(), ..deployed(parameters) });
            world.change_sets.clear();
            match proposal.get("ChangeSetType") {
                "CREATE" => begin(
                    world,
                    "CREATE_IN_PROGRESS",
                    vec![("Database", "CREATE_COMPLETE", ""), (STACK, "CREATE_COMPLETE", "")],
                ),
                _ => begin(world, "UPDATE_IN_PROGRESS", vec![(STACK, "UPDATE_COMPLETE", "")]),
            }
            json!({})
        }
        _ => panic!("{name} is not scripted"),
    })
}

fn deployed(parameters: Pairs) -> FakeStack {
    let outputs = pairs(&[
        ("ClusterName", CLUSTER),
        ("DatabaseHost", HOST),
        ("DatabasePort", "3306"),
        ("DatabaseAdminUser", &parameters["AdminUser"]),
        ("DatabaseSecretArn", SECRET),
        ("DatabaseJsonSecretArn", JSON_SECRET),
        ("DatabaseClientSecurityGroup", "sg-c1"),
        ("SlurmacctRevision", "1"),
    ]);
    let resources = vec![
        ("ClientGroup", "AWS::EC2::SecurityGroup", "sg-c1"),
        ("SlurmPassword", "AWS::SecretsManager::Secret", SECRET),
        ("Writer", "AWS::RDS::DBInstance", WRITER),
        ("Database", "AWS::RDS::DBCluster", CLUSTER),
    ];
    FakeStack { parameters, outputs, resources, ..FakeStack::default() }
}

fn rds(world: &mut World, name: &str, call: &Call) -> Answer {
    let snapshot_id = call.get("DBClusterSnapshotIdentifier");
    let position =
        world.snapshot_ids().iter().position(|id| *id == snapshot_id).ok_or(missing("DBClusterSnapshotNotFoundFault"));
    Ok(match name {
        "DescribeDBEngineVersions" => rds_list("DBEngineVersion", &world.engines, call),
        "DescribeOrderableDBInstanceOptions" => {
            let options: Vec<_> = world.orderable.iter().map(|version| json!({"EngineVersion": version})).collect();
            rds_list("OrderableDBInstanceOption", &options, call)
        }
        "DescribeDBClusters" => {
            let cluster = world.cluster.clone().ok_or(missing("DBClusterNotFoundFault"))?;
            if cluster.state == "backing-up" {
                world.cluster().state = "available";
            }
            json!({"DBClusters": {"DBCluster": {
                "Status": cluster.state, "Engine": "aurora-mysql", "EngineVersion": cluster.version,
                "DeletionProtection": cluster.protected,
                "ServerlessV2ScalingConfiguration": {"MinCapacity": 0.5, "MaxCapacity": 4},
                "DBClusterMembers": {"DBClusterMember": {"DBInstanceIdentifier": WRITER, "IsClusterWriter": true}},
            }}})
        }
        "DescribeDBInstances" => json!({"DBInstances": {"DBInstance": {
            "DBInstanceStatus": "available", "Engine": "mariadb", "EngineVersion": "10.11.8", "AvailabilityZone": "us-east-1b",
        }}}),
        "ModifyDBCluster" | "CreateDBClusterSnapshot" if world.cluster().state != "available" => {
            return Err(missing("InvalidDBClusterStateFault"));
        }
        "ModifyDBCluster" => {
            world.cluster().protected = call.get("DeletionProtection").parse().unwrap_or(world.cluster().protected);
            json!({})
        }
        "CreateDBClusterSnapshot" => {
            world.add_snapshot(snapshot_id, "3.04.0")["Status"] = "creating".into();
            world.cluster().state = "backing-up";
            json!({})
        }
        "DescribeDBClusterSnapshots" if snapshot_id.is_empty() => rds_list("DBClusterSnapshot", &world.snapshots, call),
        "DescribeDBClusterSnapshots" => {
            let snapshot = &mut world.snapshots[position?];
            let answer = json!({"DBClusterSnapshots": {"DBClusterSnapshot": snapshot}});
            if snapshot["Status"] == "creating" {
                snapshot["Status"] = world.snapshots_end.into();
            }
            answer
        }
        "DeleteDBClusterSnapshot" => world.snapshots.remove(position?),
        _ => panic!("{name} is not scripted"),
    })
}
