//! Connections to granted addresses, for any client that takes a reader and a writer.

use crate::{abi, store::millis, Error, Result};
use std::{io, time::Duration};

/// A connection, which is closed when it is dropped.
#[derive(Debug)]
pub struct TcpStream {
    connection: i64,
    timeout_millis: i64,
}

impl TcpStream {
    /// Connects to `host:port`.
    pub fn connect(address: &str) -> Result<Self> {
        Self::connect_with(&abi::TcpOpenRequest { address: address.into(), ..Default::default() })
    }

    /// Connects with a timeout, or with TLS, which the host then does.
    pub fn connect_with(request: &abi::TcpOpenRequest) -> Result<Self> {
        Ok(Self { connection: abi::tcp_open(request)?.connection, timeout_millis: 0 })
    }

    /// Bounds each read and write. With none, they wait as long as the plugin's limits allow.
    pub fn set_timeout(&mut self, timeout: Option<Duration>) {
        self.timeout_millis = timeout.map_or(0, |timeout| millis(timeout).max(1));
    }
}

fn io_error(error: Error) -> io::Error {
    io::Error::new(io::ErrorKind::Other, error.to_string())
}

impl io::Read for TcpStream {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if into.is_empty() {
            return Ok(0);
        }
        let request = abi::TcpReadRequest { connection: self.connection, max: into.len() as i64, timeout_millis: self.timeout_millis };
        let abi::TcpReadResult { data, eof } = abi::tcp_read(&request).map_err(io_error)?;
        if data.is_empty() && !eof {
            return Err(io::ErrorKind::TimedOut.into());
        }
        into[..data.len()].copy_from_slice(&data);
        Ok(data.len())
    }
}

impl io::Write for TcpStream {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        let request = abi::TcpWriteRequest { connection: self.connection, data: data.into(), timeout_millis: self.timeout_millis };
        abi::tcp_write(&request).map_err(io_error)?;
        Ok(data.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for TcpStream {
    fn drop(&mut self) {
        let _ = abi::tcp_close(&abi::Connection { connection: self.connection });
        // the host closes it after the pass
    }
}
