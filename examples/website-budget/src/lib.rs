//! Extends the website example, without a change to it: a Website with several replicas gets a PodDisruptionBudget.

use serde::{Deserialize, Serialize};
use stagehost::{abi::Stage, json, Context, Extension, Metadata, Plugin, Result};

/// Holds just the fields that this plugin uses.
#[derive(Deserialize, Serialize)]
struct Website {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Deserialize, Serialize)]
struct Spec {
    server: Server,
}

#[derive(Deserialize, Serialize)]
struct Server {
    replicas: u32,
}

fn plugin() -> Plugin {
    Plugin::new("website-budget", "1.0.0")
        .allow("policy", &["poddisruptionbudgets"], &["apply"])
        .extend(Extension::new("examples.stagehost.dev", "Website", Stage::Normal, "budget", budget).after("apply"))
}

stagehost::register!(plugin);

/// The host deletes the budget once it is no longer applied.
fn budget(cx: &mut Context<Website>) -> Result {
    let Website { metadata, spec } = &cx.object;
    if spec.server.replicas < 2 {
        return Ok(());
    }
    let labels = json!({"app.kubernetes.io/name": "website", "app.kubernetes.io/instance": metadata.name});
    cx.kube.apply(&[json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
        "metadata": {"name": metadata.name},
        "spec": {"maxUnavailable": 1, "selector": {"matchLabels": labels}},
    })])
}

#[cfg(test)]
mod tests {
    use super::*;
    use stagehost::testing::Host;

    #[test]
    fn only_several_replicas_get_a_budget() {
        for (replicas, want) in [(1, 0), (2, 1)] {
            let website = json!({
                "apiVersion": "examples.stagehost.dev/v2", "kind": "Website",
                "metadata": {"name": "shop"}, "spec": {"server": {"replicas": replicas}},
            });
            let mut host = Host::new();
            let output = host.run(&plugin(), Stage::Normal, "budget", website);
            assert_eq!((output.outcome, host.applied.len()), (None, want));
        }
    }
}
