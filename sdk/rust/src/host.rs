//! Calls to the host, which outside the sandbox is a test.

use crate::{abi, Result};
use serde::{de::DeserializeOwned, Deserialize};

/// Declares a function for each import. A module links only those that it calls.
macro_rules! imports {
    ($($name:ident($request:ty) -> $result:ty;)*) => {$(
        #[doc = concat!("Calls the host's `", stringify!($name), "`.")]
        pub fn $name(request: &$request) -> crate::Result<$result> {
            let request = serde_json::to_vec(request)?;
            #[cfg(target_arch = "wasm32")]
            let response = {
                #[link(wasm_import_module = "extism:host/user")]
                extern "C" {
                    fn $name(request: u64) -> u64;
                }
                crate::guest::call($name, &request)
            };
            #[cfg(not(target_arch = "wasm32"))]
            let response = crate::testing::call(stringify!($name), &request);
            crate::host::result_of(&response)
        }
    )*};
}

#[derive(Deserialize)]
struct Response<T> {
    result: Option<T>,
    error: Option<abi::Error>,
}

pub(crate) fn result_of<T: Default + DeserializeOwned>(response: &[u8]) -> Result<T> {
    match serde_json::from_slice(response)? {
        Response { error: Some(error), .. } => Err(error.into()),
        Response { result, .. } => Ok(result.unwrap_or_default()),
    }
}

/// The severity of a message in the host's log.
#[derive(Clone, Copy, Debug)]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

/// Writes to the host's log. `println!` does too, at level `Info`.
pub fn log(level: Level, message: &str) {
    #[cfg(target_arch = "wasm32")]
    crate::guest::log(level, message);
    #[cfg(not(target_arch = "wasm32"))]
    println!("{level:?}: {message}");
}
