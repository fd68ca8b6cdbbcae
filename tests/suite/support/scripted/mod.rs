//! A loopback server that plays AWS from a script, for what the emulator cannot do: paging, throttling, delays and
//! failures. When it is dropped, it checks every call that it saw against the deployer's IAM policy.

mod answers;
pub mod iam;
mod world;

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tiny_http::{Request, Response, Server};

pub use self::world::*;
use super::run::{Run, slurmacct};

#[derive(Clone, Debug)]
pub struct Call {
    /// As in an IAM policy.
    pub action: String,
    pub region: String,
    pub access_key: String,
    pub fields: BTreeMap<String, String>,
}

impl Call {
    pub fn get(&self, field: &str) -> &str {
        self.fields.get(field).map_or("", String::as_str)
    }

    /// A list of keys and values, such as a change set's parameters.
    pub fn pairs(&self, list: &str, key: &str, value: &str) -> BTreeMap<String, String> {
        let field = |index: usize, name: &str| self.fields.get(&format!("{list}.member.{index}.{name}")).cloned();
        (1..).map_while(|index| field(index, key).zip(field(index, value))).collect()
    }
}

pub struct Scripted {
    server: Arc<Server>,
    world: Arc<Mutex<World>>,
}

impl Scripted {
    /// An account with a VPC and nothing else.
    pub fn start() -> Self {
        let aws = Self { server: Arc::new(Server::http("127.0.0.1:0").unwrap()), world: Arc::default() };
        let (server, world) = (aws.server.clone(), aws.world.clone());
        std::thread::spawn(move || server.incoming_requests().for_each(|request| serve(request, &world)));
        aws
    }

    /// With our stack deployed, and those calls forgotten.
    pub fn deployed(flags: &[&str]) -> Self {
        let aws = Self::start();
        aws.create().args(flags).run().ok();
        let made = aws.world().calls.len();
        aws.world().forgotten = made;
        aws
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }

    pub fn run(&self, arguments: &[&str]) -> super::run::Ran {
        self.slurmacct().args(arguments).run()
    }

    pub fn slurmacct(&self) -> Command {
        let mut command = slurmacct();
        command.env("AWS_ENDPOINT_URL", format!("http://{}", self.server.server_addr()));
        command
    }

    pub fn create(&self) -> Command {
        let mut command = self.slurmacct();
        command.args(["deploy", "--vpc", "vpc-1", "--subnets", "subnet-a,subnet-b"]);
        command
    }

    /// The calls to an action, named without its service.
    pub fn calls(&self, action: &str) -> Vec<Call> {
        let world = self.world();
        world.calls[world.forgotten..]
            .iter()
            .filter(|call| call.action.ends_with(&format!(":{action}")))
            .cloned()
            .collect()
    }

    /// The actions called so far that change something, in order.
    pub fn writes(&self) -> Vec<String> {
        let world = self.world();
        let names = world.calls[world.forgotten..].iter().map(|call| call.action.split_once(':').unwrap().1.to_owned());
        names.filter(|name| !["Describe", "Get", "List"].iter().any(|verb| name.starts_with(verb))).collect()
    }

    pub fn parameter(&self, name: &str) -> String {
        self.world().stack().parameters[name].clone()
    }

    pub fn wait_for(&self, action: &str, count: usize) {
        let start = Instant::now();
        while self.calls(action).len() < count {
            assert!(start.elapsed() < Duration::from_secs(60), "{action} was not called {count} times");
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Drop for Scripted {
    fn drop(&mut self) {
        self.server.unblock();
        if !std::thread::panicking() {
            let policy = slurmacct().args(["render", "iam-policy", "--for", "deployer"]).run().ok().json();
            for call in &self.world().calls {
                assert!(iam::allows(&policy, call), "the deployer's policy lacks {call:?}");
            }
        }
    }
}

fn serve(mut request: Request, world: &Mutex<World>) {
    let header = |name: &'static str| {
        request.headers().iter().find(|one| one.field.equiv(name)).map(|one| one.value.to_string())
    };
    let (target, signature) = (header("X-Amz-Target"), header("Authorization").unwrap());
    let scope: Vec<&str> = signature.split_once("Credential=").unwrap().1.split('/').collect();
    let body = std::io::read_to_string(request.as_reader()).unwrap();
    let fields: BTreeMap<String, String> = match target {
        Some(_) => serde_json::from_str(&body).unwrap(),
        None => form_urlencoded::parse(body.as_bytes()).into_owned().collect(),
    };
    let name = target
        .as_ref()
        .map_or_else(|| fields["Action"].as_str(), |target| target.split_once('.').unwrap().1)
        .to_owned();
    let service = scope[3].replace("cloudcontrolapi", "cloudformation");
    let call =
        Call { action: format!("{service}:{name}"), region: scope[2].into(), access_key: scope[0].into(), fields };

    let (answer, delay) = {
        let mut world = world.lock().unwrap();
        world.calls.push(call.clone());
        let answer = world.take_fault(&name).map_or_else(|| answers::answer(&mut world, &name, &call), Err);
        let lost = world.unanswered.take_if(|action| *action == name);
        (lost.map_or(answer, |_| Err(Fault { status: 503, code: "Unavailable", message: "lost".into() })), world.delay)
    };
    std::thread::sleep(delay);
    let status = answer.as_ref().map_or_else(|fault| fault.status, |_| 200);
    let body = match (answer, target.is_some()) {
        (Ok(result), true) => result.to_string(),
        (Ok(result), false) => xml(&format!("{name}Response"), &json!({format!("{name}Result"): result})),
        (Err(fault), true) => json!({"__type": fault.code, "Message": fault.message}).to_string(),
        (Err(fault), false) => xml("ErrorResponse", &json!({"Error": {"Code": fault.code, "Message": fault.message}})),
    };
    // The client may have been interrupted.
    let _ = request.respond(Response::from_string(body).with_status_code(status));
}

/// An array repeats its element.
fn xml(tag: &str, value: &Value) -> String {
    let inner = match value {
        Value::Null => return String::new(),
        Value::Array(items) => return items.iter().map(|item| xml(tag, item)).collect(),
        Value::Object(fields) => fields.iter().map(|(name, field)| xml(name, field)).collect(),
        Value::String(text) => text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        other => other.to_string(),
    };
    format!("<{tag}>{inner}</{tag}>")
}
