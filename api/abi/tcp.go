package abi

// TCPOpenRequest is the request of tcp_open.
type TCPOpenRequest struct {
	// Address is host:port.
	Address string `json:"address"`
	// TLS, if set, has the host do the handshake. The other calls then carry the plain bytes.
	TLS *TLSOptions `json:"tls,omitempty"`
	// TimeoutMillis bounds the dial and the handshake. Zero leaves that to the host.
	TimeoutMillis int64 `json:"timeoutMillis,omitempty"`
}

// TLSOptions say how the host checks a server's certificate.
type TLSOptions struct {
	// ServerName defaults to the host of the address.
	ServerName string `json:"serverName,omitempty"`
	// CABundle is PEM, and is trusted in place of the system's roots.
	CABundle string `json:"caBundle,omitempty"`
}

// Connection is the result of tcp_open, and the request of tcp_close.
type Connection struct {
	Connection int `json:"connection"`
}

// TCPWriteRequest is the request of tcp_write.
type TCPWriteRequest struct {
	Connection int    `json:"connection"`
	Data       []byte `json:"data"`
	// TimeoutMillis of zero waits as long as the plugin's limit allows. A write that times out closes its connection.
	TimeoutMillis int64 `json:"timeoutMillis,omitempty"`
}

// TCPReadRequest is the request of tcp_read.
type TCPReadRequest struct {
	Connection int `json:"connection"`
	// Max is the most bytes to return.
	Max int `json:"max"`
	// TimeoutMillis of zero waits as long as the plugin's limit allows.
	TimeoutMillis int64 `json:"timeoutMillis,omitempty"`
}

// TCPReadResult is the result of tcp_read. With no data and no EOF, the timeout has passed.
type TCPReadResult struct {
	Data []byte `json:"data"`
	EOF  bool   `json:"eof"`
}
