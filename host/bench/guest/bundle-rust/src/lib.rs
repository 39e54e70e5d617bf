//! Does what ../bundle does.

use serde::{Deserialize, Serialize};
use stagehost::{abi, json, Context, Metadata, Plugin, Provider, Result, Value};

#[derive(Deserialize, Serialize)]
struct Bundle {
    metadata: Metadata,
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Deserialize, Serialize)]
struct Spec {
    value: String,
    children: Option<u32>,
    reads: Option<String>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Status {
    build: String,
}

fn plugin() -> Plugin {
    let entry = abi::Provides {
        api_version: "bench.stagehost.dev/v1".into(),
        kind: "Bundle00".into(),
        owns_status: Some(true),
        ..Default::default()
    };
    Plugin::new("bundle00", "").allow("", &["configmaps"], &["get", "apply"]).provide(Provider::with(entry).normal("apply", apply))
}

stagehost::register!(plugin);

fn apply(cx: &mut Context<Bundle>) -> Result {
    let Bundle { metadata, spec, status } = &mut cx.object;
    if let Some(name) = &spec.reads {
        cx.kube.get::<Value>(&abi::ObjectRef::new("v1", "ConfigMap", name))?;
    }
    let child = |i| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("{}-{i}", metadata.name)}, "data": {"value": spec.value}});
    status.build = "0".into();
    cx.kube.apply(&(0..spec.children.unwrap_or(3)).map(child).collect::<Vec<_>>())
}
