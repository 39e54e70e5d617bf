//! Runs one phase under `cargo test`, with no grants, schemas or defaults.

use crate::abi::{self, Stage};
use crate::{json, Plugin, Value};
use std::{cell::RefCell, collections::BTreeMap};

type Answer = Box<dyn FnMut(Value) -> Result<Value, abi::Error>>;

/// Stands in for the host.
#[derive(Default)]
pub struct Host {
    /// What `kube.get` and `kube.list` find.
    pub objects: Vec<Value>,
    /// The Plugin's `spec.config`.
    pub config: Value,
    pub previous: Option<abi::Previous>,
    /// It defaults to a CREATE in the stages mutate and validate.
    pub request: Option<abi::Request>,
    pub state: BTreeMap<String, Value>,
    /// What the phases have applied.
    pub applied: Vec<Value>,
    /// The name and the request of each call.
    pub calls: Vec<(String, Value)>,
    cache: BTreeMap<String, Value>,
    answers: BTreeMap<String, Answer>,
    namespace: Value,
}

thread_local!(static RUNNING: RefCell<Host> = RefCell::default());

pub(crate) fn call(import: &str, request: &[u8]) -> Vec<u8> {
    let request = serde_json::from_slice(request).expect("the SDK has encoded it");
    match RUNNING.with(|host| host.borrow_mut().call(import, request)) {
        Ok(result) => json!({ "result": result }),
        Err(error) => json!({ "error": error }),
    }
    .to_string()
    .into()
}

impl Host {
    pub fn new() -> Self {
        Self::default()
    }

    /// Answers an import that has no answer here, such as `http_fetch`, or takes the place of the usual one.
    pub fn answer(&mut self, import: &str, answer: impl FnMut(Value) -> Result<Value, abi::Error> + 'static) {
        self.answers.insert(import.into(), Box::new(answer));
    }

    /// Runs a phase, and panics if the plugin does not have it. An outcome of `None` means continue.
    pub fn run(&mut self, plugin: &Plugin, stage: Stage, phase: &str, object: Value) -> abi::RunOutput {
        let create = abi::Request { operation: Some(abi::Operation::Create), ..Default::default() };
        let request = self.request.clone().or_else(|| matches!(stage, Stage::Mutate | Stage::Validate).then_some(create));
        let provider = plugin.handlers.iter().find(|h| h.stage == stage && h.name == phase).and_then(|h| h.provider.clone());
        self.namespace = object["metadata"]["namespace"].clone();
        let input = abi::RunInput {
            stage,
            object,
            request,
            phase: phase.into(),
            provider: provider.unwrap_or_default(),
            config: self.config.clone(),
            previous: self.previous.clone(),
            ..Default::default()
        };
        RUNNING.with(|running| running.replace(std::mem::take(self)));
        let output = plugin.run(input);
        *self = RUNNING.with(RefCell::take);
        output.unwrap_or_else(|error| panic!("{error}"))
    }

    fn find<'a>(&'a self, request: &'a Value) -> impl Iterator<Item = &'a Value> {
        let namespace = request.get("namespace").unwrap_or(&self.namespace);
        self.applied.iter().rev().chain(&self.objects).filter(move |object| {
            let is_there = request["allNamespaces"] == true || object["metadata"].get("namespace").unwrap_or(namespace) == namespace;
            is_there && object["apiVersion"] == request["apiVersion"] && object["kind"] == request["kind"]
        })
    }

    fn call(&mut self, import: &str, request: Value) -> Result<Value, abi::Error> {
        self.calls.push((import.into(), request.clone()));
        if let Some(answer) = self.answers.get_mut(import) {
            return answer(request);
        }
        let key = request["key"].as_str().unwrap_or_default().to_string();
        let has_selector = request.get("labelSelector").or_else(|| request.get("fieldSelector")).is_some();
        Ok(match import {
            "kube_get" => self.find(&request).find(|object| object["metadata"]["name"] == request["name"]).cloned().ok_or_else(|| {
                let message = format!("{} {} does not exist", request["kind"], request["name"]);
                abi::Error { reason: "NotFound".into(), message, ..Default::default() }
            })?,
            "kube_list" if !has_selector => json!({ "items": self.find(&request).collect::<Vec<_>>() }),
            "kube_apply" => {
                let objects = request["objectsFrom"].as_str().map_or(&request["objects"], |key| &self.state[key]);
                self.applied.extend(objects.as_array().into_iter().flatten().cloned());
                json!({ "objects": objects })
            }
            "state_get" => json!(self.state.get(&key)),
            "state_set" => json!(self.state.insert(key, request["value"].clone())),
            "cache_get" => json!(self.cache.get(&key)),
            "cache_set" => json!(self.cache.insert(key, request["value"].clone())),
            "event" | "requeue" | "metric" | "tcp_close" => json!({}),
            _ => panic!("the phase calls {import} with {request}; give the test's host an answer for it"),
        })
    }
}
