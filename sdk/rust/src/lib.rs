//! The SDK for Stagehost plugins.
//!
//! ```
//! use stagehost::{json, Context, Plugin, Provider, Result, Value};
//!
//! fn apply(cx: &mut Context<Value>) -> Result {
//!     let name = &cx.object["metadata"]["name"];
//!     cx.kube.apply(&[json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}})])
//! }
//!
//! fn plugin() -> Plugin {
//!     Plugin::new("greeter", "0.1.0")
//!         .allow("", &["configmaps"], &["apply"])
//!         .provide(Provider::new("example.com/v1", "Greeter").normal("apply", apply))
//! }
//!
//! stagehost::register!(plugin);
//! ```

#[macro_use]
mod host;

#[rustfmt::skip]
#[allow(clippy::derive_partial_eq_without_eq)] // a later field may be a float
pub mod abi;
mod context;
mod convert;
mod error;
#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod guest;
mod kube;
mod merge;
mod meta;
mod patch;
mod plugin;
mod run;
mod store;
pub mod tcp;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;
mod wire;

pub use context::Context;
pub use error::{Error, Result};
pub use host::{log, Level};
pub use kube::Kube;
pub use meta::{Metadata, OwnerReference};
pub use plugin::{Extension, Object, Phase, Plugin, Provider};
pub use serde_json::{json, Value};
pub use store::{Cache, State};

/// Exports the plugin that a function returns. The function runs once, and every pass begins with the memory that it left.
#[macro_export]
macro_rules! register {
    ($plugin:path) => {
        #[used]
        #[cfg(not(target_arch = "wasm32"))]
        static STAGEHOST_PLUGIN: fn() -> $crate::Plugin = $plugin; // so that its phases count as used

        #[cfg(target_arch = "wasm32")]
        #[no_mangle]
        extern "C" fn stagehost_describe() -> i32 {
            $crate::guest::describe($plugin)
        }

        #[cfg(target_arch = "wasm32")]
        #[no_mangle]
        extern "C" fn stagehost_run() -> i32 {
            $crate::guest::run()
        }
    };
}
