//! Turns the SDK's errors into ones that say what to do.

use std::error::Error;

use aws_sdk_cloudformation::error::{ProvideErrorMetadata, SdkError};

use crate::stack::secret::PasswordError;

/// `action` is the call's name in an IAM policy.
#[derive(Debug, thiserror::Error)]
pub enum AwsError {
    #[error("no AWS region is set{}; pass --region, or set AWS_REGION", profile.as_ref().map(|name| format!(" for the profile {name}")).unwrap_or_default())]
    NoRegion { profile: Option<String> },
    #[error(
        "found no usable AWS credentials ({0}); run `aws sso login` or `aws configure`, pass --profile, or give this machine a role"
    )]
    NoCredentials(String),
    #[error(
        "AWS says that the credentials are expired or invalid ({0}); renew them, with `aws sso login` for one, and run this again"
    )]
    BadCredentials(String),
    #[error(
        "AccessDenied: these credentials may not call {action} ({message}); `slurmacct render iam-policy` prints the policy that is needed"
    )]
    Denied { action: &'static str, message: String },
    #[error("AWS is throttling {action} ({message}); try again in a minute")]
    Throttled { action: &'static str, message: String },
    #[error(
        "AWS did not answer {action} ({message}); check the region and the network, and try again. A VPC with no route out needs an endpoint for this service"
    )]
    Unanswered { action: &'static str, message: String },
    #[error("{action} failed: {message} ({code})")]
    Rejected { action: &'static str, code: String, message: String },
    #[error("the secret {arn} holds no password: {problem}")]
    Secret { arn: String, problem: PasswordError },
}

impl AwsError {
    pub fn is_temporary(&self) -> bool {
        matches!(self, Self::Throttled { .. } | Self::Unanswered { .. })
    }

    /// CloudFormation has no code of its own for a missing stack.
    fn is_not_found(&self) -> bool {
        matches!(self, Self::Rejected { code, message, .. }
            if code.contains("NotFound") || (code == "ValidationError" && message.contains("does not exist")))
    }
}

/// `None` for what AWS says is not there. Any other error stays one.
pub(super) fn found<T>(result: Result<T, AwsError>) -> Result<Option<T>, AwsError> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        result => result.map(Some),
    }
}

/// For a request that the SDK may send twice, when only the first answer was lost. Ours have unique names or tokens.
pub(super) fn once<T>(result: Result<T, AwsError>) -> Result<(), AwsError> {
    match result {
        Err(AwsError::Rejected { code, .. }) if code.contains("AlreadyExists") => Ok(()),
        result => result.map(drop),
    }
}

pub(super) fn failed<E: ProvideErrorMetadata + Error + 'static>(
    action: &'static str,
) -> impl FnOnce(SdkError<E>) -> AwsError {
    move |error| {
        // Never `Debug`: that has the raw response, which may hold a secret.
        let causes: Vec<String> =
            std::iter::successors(error.source(), |cause| (*cause).source()).map(<_>::to_string).collect();
        let message =
            error.message().map_or_else(|| causes.last().cloned().unwrap_or(error.to_string()), str::to_owned);
        let status = error.raw_response().map(|response| response.status().as_u16());
        let code = error.code().unwrap_or("no error code");
        let is = |words: &[&str]| words.iter().any(|word| code.contains(word));
        match status {
            None if causes.iter().any(|cause| cause.to_lowercase().contains("credential")) => {
                AwsError::NoCredentials(message)
            }
            _ if is(&["ExpiredToken", "RequestExpired", "InvalidClientTokenId", "UnrecognizedClient", "Signature"]) => {
                AwsError::BadCredentials(message)
            }
            _ if is(&["AccessDenied", "Unauthorized"]) => AwsError::Denied { action, message },
            _ if is(&["Throttl", "RequestLimitExceeded", "TooManyRequests"]) => AwsError::Throttled { action, message },
            None | Some(500..) => AwsError::Unanswered { action, message },
            Some(_) => AwsError::Rejected { action, code: code.to_owned(), message },
        }
    }
}
