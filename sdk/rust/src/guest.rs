//! The module's side of the ABI. Only `register!` may use it.

use crate::{Level, Plugin, Result};
use serde::Serialize;
use std::cell::RefCell;

#[link(wasm_import_module = "extism:host/env")]
extern "C" {
    fn alloc(length: u64) -> u64;
    fn free(block: u64);
    fn length(block: u64) -> u64;
    fn input_offset() -> u64;
    fn output_set(block: u64, length: u64);
    fn error_set(block: u64);
    fn log_debug(block: u64);
    fn log_info(block: u64);
    fn log_warn(block: u64);
    fn log_error(block: u64);
}

#[link(wasm_import_module = "extism:host/user")]
extern "C" {
    fn bulk_load(block: u64, into: *mut u8, length: usize);
    fn bulk_store(block: u64, from: *const u8, length: usize);
}

thread_local!(static PLUGIN: RefCell<Option<Plugin>> = RefCell::new(None));

fn to_block(bytes: &[u8]) -> u64 {
    // SAFETY: the host reads just the bytes of the slice.
    unsafe {
        let block = alloc(bytes.len() as u64);
        bulk_store(block, bytes.as_ptr(), bytes.len());
        block
    }
}

/// Frees the block too.
fn from_block(block: u64) -> Vec<u8> {
    // SAFETY: the host writes just the bytes of the vector.
    unsafe {
        let mut bytes = vec![0; length(block) as usize];
        bulk_load(block, bytes.as_mut_ptr(), bytes.len());
        free(block);
        bytes
    }
}

pub(crate) fn call(import: unsafe extern "C" fn(u64) -> u64, request: &[u8]) -> Vec<u8> {
    let block = to_block(request);
    // SAFETY: these take no address in the module's memory.
    unsafe {
        let response = import(block);
        free(block);
        from_block(response)
    }
}

pub(crate) fn log(level: Level, message: &str) {
    let write = match level {
        Level::Debug => log_debug,
        Level::Info => log_info,
        Level::Warn => log_warn,
        Level::Error => log_error,
    };
    // SAFETY: it takes no address in the module's memory.
    unsafe { write(to_block(message.as_bytes())) }
}

fn finish(output: Result<impl Serialize>) -> i32 {
    // SAFETY: these take no address in the module's memory.
    match output.and_then(|output| Ok(serde_json::to_vec(&output)?)) {
        Ok(text) => unsafe { output_set(to_block(&text), text.len() as u64) },
        Err(error) => unsafe { error_set(to_block(error.to_string().as_bytes())) },
    }
    0
}

pub fn describe(plugin: fn() -> Plugin) -> i32 {
    // The host reports a line that begins as a Go panic does. Rust's own has had several forms.
    std::panic::set_hook(Box::new(|panic| {
        let (payload, place) = (panic.payload(), panic.location());
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let message = text.or_else(|| payload.downcast_ref().copied()).unwrap_or("no message");
        let (file, line) = place.map_or(("an unknown file", 0), |place| (place.file(), place.line()));
        eprintln!("panic: {} (at {file}:{line})", message.replace('\n', " "));
    }));
    let plugin = plugin();
    let code = finish(Ok(&plugin.description));
    PLUGIN.with(|cell| cell.replace(Some(plugin)));
    code
}

pub fn run() -> i32 {
    // SAFETY: it takes nothing.
    let input = from_block(unsafe { input_offset() });
    PLUGIN.with(|cell| {
        let plugin = cell.borrow();
        let plugin = plugin.as_ref().expect("the host calls stagehost_describe first");
        finish(serde_json::from_slice(&input).map_err(Into::into).and_then(|input| plugin.run(input)))
    })
}
