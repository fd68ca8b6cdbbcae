//! CloudFormation's stacks.

use std::collections::BTreeMap;

use aws_sdk_cloudformation::Client;
use aws_sdk_cloudformation::types::DetailedStatus;
use jiff::Timestamp;

use super::error::{AwsError, failed, found};
use super::session::Session;
use crate::stack::events::Event;
use crate::stack::resources::Resource;
use crate::stack::state::Stack;

pub struct Stacks(pub(super) Client);

impl Session {
    pub async fn stacks(&self) -> Result<Stacks, AwsError> {
        Ok(Stacks(Client::new(self.config().await?)))
    }
}

/// The SDK marks nearly every field as optional, names and states included.
pub(super) fn text(field: Option<impl AsRef<str>>) -> String {
    field.map(|text| text.as_ref().to_owned()).unwrap_or_default()
}

pub(super) fn time(field: Option<&aws_sdk_cloudformation::primitives::DateTime>) -> Option<Timestamp> {
    Timestamp::from_nanosecond(field?.as_nanos()).ok()
}

fn map<T>(items: &[T], pair: impl Fn(&T) -> (Option<&str>, Option<&str>)) -> BTreeMap<String, String> {
    items.iter().map(pair).map(|(key, value)| (text(key), text(value))).collect()
}

impl Stacks {
    /// A deleted stack counts as none.
    pub async fn describe(&self, name_or_id: &str) -> Result<Option<Stack>, AwsError> {
        let answer = self.0.describe_stacks().stack_name(name_or_id).send().await;
        let answer = found(answer.map_err(failed("cloudformation:DescribeStacks")))?;
        let stack = answer.as_ref().and_then(|answer| answer.stacks().first()).map(|stack| Stack {
            id: text(stack.stack_id()),
            name: text(stack.stack_name()),
            state: text(stack.stack_status()),
            reason: stack.stack_status_reason.clone().filter(|reason| !reason.is_empty()),
            parameters: map(stack.parameters(), |one| (one.parameter_key(), one.parameter_value())),
            outputs: map(stack.outputs(), |one| (one.output_key(), one.output_value())),
            tags: map(stack.tags(), |one| (one.key(), one.value())),
            termination_protection: stack.enable_termination_protection().unwrap_or(false),
        });
        Ok(stack.filter(|stack| !stack.is_deleted()))
    }

    /// Reads back to the newest event that `is_oldest` accepts, and returns it and all since, oldest first.
    pub async fn events(&self, stack_id: &str, is_oldest: impl Fn(&Event) -> bool) -> Result<Vec<Event>, AwsError> {
        let mut pages = self.0.describe_stack_events().stack_name(stack_id).into_paginator().items().send();
        let mut events = Vec::new();
        while !events.last().is_some_and(&is_oldest) {
            let next = found(pages.try_next().await.map_err(failed("cloudformation:DescribeStackEvents")))?;
            let Some(event) = next.flatten() else { break };
            // A note that an operation is nearly done, which would pass for the start of another.
            if event.detailed_status() == Some(&DetailedStatus::ConfigurationComplete) {
                continue;
            }
            events.push(Event {
                id: text(event.event_id()),
                time: time(event.timestamp()).unwrap_or_default(),
                resource: text(event.logical_resource_id()),
                kind: text(event.resource_type()),
                state: text(event.resource_status()),
                reason: text(event.resource_status_reason()),
            });
        }
        events.reverse();
        Ok(events)
    }

    pub async fn resources(&self, stack_id: &str) -> Result<Vec<Resource>, AwsError> {
        let pages = self.0.list_stack_resources().stack_name(stack_id).into_paginator().items().send();
        let resources = pages.try_collect().await.map_err(failed("cloudformation:ListStackResources"))?;
        let resources = resources.iter().map(|resource| {
            let state = text(resource.resource_status());
            // A create that failed on a name already taken shows that name, which is someone else's.
            let id = resource.physical_resource_id().filter(|id| !id.is_empty() && state != "CREATE_FAILED");
            Resource {
                logical_id: text(resource.logical_resource_id()),
                kind: text(resource.resource_type()),
                physical_id: id.map(str::to_owned),
                deleted: state == "DELETE_COMPLETE",
            }
        });
        Ok(resources.collect())
    }

    pub async fn template(&self, stack_id: &str) -> Result<String, AwsError> {
        let answer = self.0.get_template().stack_name(stack_id).send().await;
        Ok(text(answer.map_err(failed("cloudformation:GetTemplate"))?.template_body()))
    }

    pub async fn delete(&self, stack_id: &str) -> Result<(), AwsError> {
        self.0.delete_stack().stack_name(stack_id).send().await.map_err(failed("cloudformation:DeleteStack"))?;
        Ok(())
    }
}
