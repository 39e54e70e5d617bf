//! The Rust guest of TestTheSDKsConform. Its siblings do the same with the other SDKs.

mod imports;

use serde::{Deserialize, Serialize};
use stagehost::abi::{self, Operation, Outcome, Stage};
use stagehost::{json, log, Context, Error, Extension, Level, Metadata, Plugin, Provider, Result, Value};

const LANGUAGE: &str = "rust";

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Probe<S: Default = Spec> {
    metadata: Metadata,
    spec: S,
    status: Status,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Spec {
    #[serde(skip_serializing_if = "String::is_empty")]
    r#do: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    items: Vec<Item>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct SpecV1 {
    #[serde(skip_serializing_if = "String::is_empty")]
    action: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    items: Vec<Item>,
}

#[derive(Deserialize, Serialize)]
struct Item {
    name: String,
    size: Option<u32>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Status {
    items: usize,
    seen: Option<Value>,
}

fn plugin() -> Plugin {
    let network = abi::Permissions {
        http: vec![abi::HttpRule { origin: "http://web.{namespace}.svc".into(), ..Default::default() }],
        tcp: vec![abi::TcpRule { address: "echo.{namespace}.svc:6379".into(), ..Default::default() }],
        ..Default::default()
    };
    let provider = Provider::new("rust.test/v2", "Probe")
        .spoke("rust.test/v1", from_v1, to_v1)
        .mutate("default", set_defaults)
        .validate("check", check)
        .preflight("end", end)
        .normal("apply", apply)
        .normal("call", imports::call_every_import)
        .status("report", report)
        .delete("linger", linger);
    Plugin::new(LANGUAGE, "")
        .crds(&include_str!("../../golang/crd.yaml").replace("LANGUAGE", LANGUAGE))
        .allow("", &["configmaps", "pods/exec"], &["*"])
        .permissions(network)
        .provide(provider)
        .extend(Extension::new("examples.stagehost.dev", "Website", Stage::Normal, "sign", sign).before("publish"))
}

stagehost::register!(plugin);

fn from_v1(Probe { metadata, spec, status }: Probe<SpecV1>) -> Result<Probe> {
    Ok(Probe { metadata, spec: Spec { r#do: spec.action, items: spec.items }, status })
}

fn to_v1(Probe { metadata, spec, status }: Probe) -> Result<Probe<SpecV1>> {
    Ok(Probe { metadata, spec: SpecV1 { action: spec.r#do, items: spec.items }, status })
}

fn set_defaults(cx: &mut Context<Probe>) -> Result {
    for item in &mut cx.object.spec.items {
        item.size.get_or_insert(1);
    }
    if cx.request().and_then(|request| request.operation) == Some(Operation::Create) {
        cx.object.metadata.annotations.insert("a.test/created".into(), "yes".into());
    }
    Ok(())
}

fn check(cx: &mut Context<Probe>) -> Result {
    if cx.old()?.unwrap_or_default().spec.items.len() > cx.object.spec.items.len() {
        cx.warning("", "it has fewer items")?;
    }
    if cx.object.spec.r#do == "refuse" {
        return Err(Error::invalid("spec.do", "is refused").and_invalid("spec.items", "are too"));
    }
    Ok(())
}

fn end(cx: &mut Context<Probe>) -> Result {
    cx.set_label("probed", "yes");
    cx.set_annotation("example.com/probed", "once");
    cx.object.status.items = cx.object.spec.items.len();
    match cx.object.spec.r#do.as_str() {
        "wait" => Err(Error::wait("Asked", "it waits")),
        "stop" => Err(Error::stop("Asked", "it stops")),
        "skip" => {
            log(Level::Info, "rust skips");
            Err(Error::skip("Asked", "it skips"))
        }
        "retry" => Err(Error::retry("Asked", "it retries")),
        "fail" => cx.kube.get::<Value>(&abi::ObjectRef::new("v1", "Secret", "a")).map(drop),
        "crash" => panic!("it was asked to"),
        _ => Ok(()),
    }
}

fn config_map(name: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"v": value}})
}

fn apply(cx: &mut Context<Probe>) -> Result {
    #[derive(Deserialize)]
    struct Config {
        value: String,
    }
    let Config { value } = cx.config()?;
    let children: Vec<_> = cx.object.spec.items.iter().map(|item| config_map(&format!("{LANGUAGE}-{}", item.name), &value)).collect();
    cx.kube.apply(&children)
}

fn report(cx: &mut Context<Probe>) -> Result {
    match cx.previous() {
        Some(abi::Previous { outcome, phase, .. }) if *outcome != Outcome::Continue => {
            cx.set_condition("Ended", None, "Early", &format!("{outcome:?} in {phase}").to_lowercase());
        }
        _ => cx.remove_condition("Ended"),
    }
    Ok(())
}

fn linger(cx: &mut Context<Probe>) -> Result {
    if cx.object.metadata.labels.contains_key("linger") {
        return Err(Error::wait("Lingering", "it has the label"));
    }
    Ok(())
}

fn sign(cx: &mut Context<Value>) -> Result {
    cx.set_condition(LANGUAGE, true, "Signed", &cx.object_ref().name);
    Ok(())
}
