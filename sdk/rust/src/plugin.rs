use crate::abi::{self, Stage};
use crate::convert::Spoke;
use crate::meta::group_of;
use crate::run::{erase, Handler, Run};
use crate::{Context, Result};
use serde::{de::DeserializeOwned, Serialize};
use std::marker::PhantomData;

/// The type of a phase's object: a struct with just the fields that the plugin uses, or a [`crate::Value`].
pub trait Object: Serialize + DeserializeOwned + 'static {}

impl<T: Serialize + DeserializeOwned + 'static> Object for T {}

/// A named step of a stage. Its name is an anchor of other people's extensions, so keep it stable.
pub type Phase<T> = fn(&mut Context<T>) -> Result;

/// What a module provides and extends. Give the function that makes it to [`crate::register!`].
pub struct Plugin {
    pub(crate) description: abi::Description,
    pub(crate) handlers: Vec<Handler>,
}

fn texts(all: &[&str]) -> Vec<String> {
    all.iter().map(|text| text.to_string()).collect()
}

impl Plugin {
    /// The name is a DNS label, and that of the Plugin object.
    pub fn new(name: &str, version: &str) -> Self {
        let description = abi::Description { abi: 1, name: name.into(), version: version.into(), ..Default::default() };
        Self { description, handlers: Vec::new() }
    }

    /// Adds the YAML or JSON text of CRDs for the host to install.
    pub fn crds(mut self, text: &str) -> Self {
        self.description.crds.push(text.into());
        self
    }

    /// Asks for verbs on resources in the reconciled object's namespace.
    pub fn allow(self, group: &str, resources: &[&str], verbs: &[&str]) -> Self {
        let rule = abi::KubeRule { api_groups: texts(&[group]), resources: texts(resources), verbs: texts(verbs), ..Default::default() };
        self.permissions(abi::Permissions { kube: vec![rule], ..Default::default() })
    }

    /// Asks for more permissions of any sort.
    pub fn permissions(mut self, more: abi::Permissions) -> Self {
        let all = &mut self.description.permissions;
        all.kube.extend(more.kube);
        all.http.extend(more.http);
        all.tcp.extend(more.tcp);
        all.state.extend(more.state);
        self
    }

    pub fn provide<T: Object>(mut self, mut provider: Provider<T>) -> Self {
        if !provider.spokes.is_empty() {
            let convert = crate::convert::through_hub(provider.entry.api_version.clone(), std::mem::take(&mut provider.spokes));
            provider = provider.add(Stage::Convert, named("convert"), convert);
        }
        let entry = provider.entry;
        for (stage, name, run) in provider.phases {
            let (group, kind) = (group_of(&entry.api_version).into(), entry.kind.clone());
            self.handlers.push(Handler { group, kind, provider: Some(entry.name.clone()), stage, name, run });
        }
        self.description.provides.push(entry);
        self
    }

    pub fn extend(mut self, Extension { entry, run }: Extension) -> Self {
        let provider = Some(entry.provider.clone()).filter(|name| !name.is_empty());
        let (group, kind, name) = (entry.group.clone(), entry.kind.clone(), entry.name.clone());
        self.handlers.push(Handler { group, kind, provider, stage: entry.stage, name, run });
        self.description.extends.push(entry);
        self
    }
}

/// Reconciles a kind. The phases of a stage run in the order in which they are added.
pub struct Provider<T> {
    entry: abi::Provides,
    phases: Vec<(Stage, String, Run)>,
    spokes: Vec<Spoke>,
    object: PhantomData<T>,
}

fn named(name: &str) -> abi::Phase {
    abi::Phase { name: name.into(), ..Default::default() }
}

impl<T: Object> Provider<T> {
    pub fn new(api_version: &str, kind: &str) -> Self {
        Self::with(abi::Provides { api_version: api_version.into(), kind: kind.into(), ..Default::default() })
    }

    /// Is [`Provider::new`] with a name, a selector, a finalizer or the like.
    pub fn with(entry: abi::Provides) -> Self {
        Self { entry, phases: Vec::new(), spokes: Vec::new(), object: PhantomData }
    }

    fn add(mut self, stage: Stage, phase: abi::Phase, run: Run) -> Self {
        self.phases.push((stage, phase.name.clone(), run));
        self.entry.stages.entry(format!("{stage:?}").to_lowercase()).or_default().push(phase);
        self
    }

    /// Adds a phase that is memoized or optional, or runs on other operations.
    pub fn phase(self, stage: Stage, phase: abi::Phase, run: Phase<T>) -> Self {
        let run = erase(run, phase.memoize.is_some());
        self.add(stage, phase, run)
    }

    /// Adds a phase that edits an object before it is stored.
    pub fn mutate(self, name: &str, run: Phase<T>) -> Self {
        self.phase(Stage::Mutate, named(name), run)
    }

    /// Adds a phase that may refuse an object before it is stored.
    pub fn validate(self, name: &str, run: Phase<T>) -> Self {
        self.phase(Stage::Validate, named(name), run)
    }

    /// Adds a phase that runs first in a pass, and may not write.
    pub fn preflight(self, name: &str, run: Phase<T>) -> Self {
        self.phase(Stage::Preflight, named(name), run)
    }

    /// Adds a phase that applies children.
    pub fn normal(self, name: &str, run: Phase<T>) -> Self {
        self.phase(Stage::Normal, named(name), run)
    }

    /// Adds a phase that runs last, however the others have ended.
    pub fn status(self, name: &str, run: Phase<T>) -> Self {
        self.phase(Stage::Status, named(name), run)
    }

    /// Adds a phase that runs before the object and its children go.
    pub fn delete(self, name: &str, run: Phase<T>) -> Self {
        self.phase(Stage::Delete, named(name), run)
    }

    /// Adds another version of the kind. A field that the type of the argument lacks, such as `status.conditions`, is
    /// carried over to the same place. Of the metadata, only labels and annotations can change.
    pub fn spoke<S: Object>(mut self, api_version: &str, to_hub: fn(S) -> Result<T>, from_hub: fn(T) -> Result<S>) -> Self {
        self.spokes.push(Spoke::new(api_version, to_hub, from_hub));
        self
    }
}

/// Adds one phase to the type of another plugin. It goes last unless it is given a place.
pub struct Extension {
    entry: abi::Extends,
    run: Run,
}

impl Extension {
    pub fn new<T: Object>(group: &str, kind: &str, stage: Stage, name: &str, run: Phase<T>) -> Self {
        Self::with(abi::Extends { group: group.into(), kind: kind.into(), stage, name: name.into(), ..Default::default() }, run)
    }

    /// Is [`Extension::new`] with any other setting.
    pub fn with<T: Object>(entry: abi::Extends, run: Phase<T>) -> Self {
        Self { run: erase(run, entry.memoize.is_some()), entry }
    }

    /// An anchor is `phase` or `plugin/phase`.
    pub fn before(mut self, anchor: &str) -> Self {
        self.entry.before = anchor.into();
        self
    }

    pub fn after(mut self, anchor: &str) -> Self {
        self.entry.after = anchor.into();
        self
    }

    pub fn replace(mut self, anchor: &str) -> Self {
        self.entry.replace = anchor.into();
        self
    }
}
