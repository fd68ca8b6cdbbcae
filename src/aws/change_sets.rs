//! CloudFormation's change sets.

use aws_sdk_cloudformation::types::{ChangeSetType, Parameter, ResourceChange, Tag};

use super::error::{AwsError, failed, found, once};
use super::stacks::{Stacks, text};
use crate::stack::changes::{Action, Change};
use crate::stack::parameters::Parameters;
use crate::stack::template;

/// Marks a stack under review as ours, since it has no tags yet.
const NAME_PREFIX: &str = "slurmacct-";

pub struct ChangeSet {
    id: String,
    pub stack_id: String,
    creates: bool,
}

pub enum Review {
    Ready(Vec<Change>),
    Empty,
    Failed(String),
}

impl Stacks {
    pub async fn propose(&self, name: &str, parameters: &Parameters, creates: bool) -> Result<ChangeSet, AwsError> {
        let parameter = |(key, value)| Parameter::builder().parameter_key(key).parameter_value(value).build();
        let tag = |(key, value)| Tag::builder().key(key).value(value).build();
        let unique = format!("{NAME_PREFIX}{}", jiff::Timestamp::now().as_microsecond());
        let request = self
            .0
            .create_change_set()
            .stack_name(name)
            .change_set_name(&unique)
            .client_token(&unique)
            .change_set_type(if creates { ChangeSetType::Create } else { ChangeSetType::Update })
            .template_body(template::BODY)
            .set_parameters(Some(parameters.values.iter().map(parameter).collect()))
            .set_tags(Some(parameters.tags.iter().map(tag).collect()));
        let answer = request.send().await.map_err(failed("cloudformation:CreateChangeSet"))?;
        Ok(ChangeSet { id: text(answer.id()), stack_id: text(answer.stack_id()), creates })
    }

    /// `None` while CloudFormation is still working it out.
    pub async fn review(&self, set: &ChangeSet) -> Result<Option<Review>, AwsError> {
        let mut changes = Vec::new();
        let mut token = None;
        loop {
            let request = self.0.describe_change_set().change_set_name(&set.id).stack_name(&set.stack_id);
            let page =
                request.set_next_token(token).send().await.map_err(failed("cloudformation:DescribeChangeSet"))?;
            let reason = text(page.status_reason());
            match text(page.status()).as_str() {
                "CREATE_PENDING" | "CREATE_IN_PROGRESS" => return Ok(None),
                "CREATE_COMPLETE" => {
                    changes.extend(page.changes().iter().filter_map(|one| one.resource_change().map(change)))
                }
                _ if reason.contains("didn't contain changes") || reason.contains("No updates are to be performed") => {
                    return Ok(Some(Review::Empty));
                }
                _ => return Ok(Some(Review::Failed(reason + &self.validation_errors(set).await))),
            }
            token = page.next_token.filter(|token| !token.is_empty());
            if token.is_none() {
                return Ok(Some(Review::Ready(changes)));
            }
        }
    }

    /// A change set's own reason only says that validation failed. This is extra, so failing to get it is no error.
    async fn validation_errors(&self, set: &ChangeSet) -> String {
        let request = self.0.describe_events().change_set_name(&set.id).stack_name(&set.stack_id);
        let events = request.into_paginator().items().send().try_collect().await.unwrap_or_default();
        let lines = events.iter().filter_map(|event| {
            Some(format!("\n  {}: {}", text(event.logical_resource_id()), event.validation_status_reason()?))
        });
        lines.collect()
    }

    pub async fn execute(&self, set: &ChangeSet) -> Result<(), AwsError> {
        let token = format!("{NAME_PREFIX}{}", jiff::Timestamp::now().as_microsecond());
        let request = self.0.execute_change_set().change_set_name(&set.id).stack_name(&set.stack_id);
        // The API's reference says that, left out, this is true.
        let request = request.disable_rollback(false).client_request_token(token);
        once(request.send().await.map_err(failed("cloudformation:ExecuteChangeSet")))
    }

    /// Removes a change set, and the empty stack that a first one makes.
    pub async fn discard(&self, set: &ChangeSet) -> Result<(), AwsError> {
        // Someone else may have created the stack while we waited for an answer.
        if set.creates && self.describe(&set.stack_id).await?.is_some_and(|stack| stack.is_under_review()) {
            return self.delete(&set.stack_id).await;
        }
        let answer = self.0.delete_change_set().change_set_name(&set.id).stack_name(&set.stack_id).send().await;
        found(answer.map_err(failed("cloudformation:DeleteChangeSet")))?;
        Ok(())
    }

    /// The name of a change set that we did not make, if the stack has one.
    pub async fn foreign_change_set(&self, stack_id: &str) -> Result<Option<String>, AwsError> {
        let listed = self.0.list_change_sets().stack_name(stack_id).into_paginator().items().send().try_collect().await;
        let sets = listed.map_err(failed("cloudformation:ListChangeSets"))?;
        Ok(sets.iter().map(|set| text(set.change_set_name())).find(|name| !name.starts_with(NAME_PREFIX)))
    }
}

fn change(listed: &ResourceChange) -> Change {
    let action = match (text(listed.action()).as_str(), text(listed.replacement()).as_str()) {
        ("Add" | "Import", _) => Action::Add,
        ("Remove", _) => Action::Remove,
        ("Modify", "False" | "") => Action::Modify,
        _ => Action::Replace,
    };
    Change { action, resource: text(listed.logical_resource_id()), kind: text(listed.resource_type()) }
}
