package kube

import "strings"

// Identity is whom requests are made as. There is no default: the zero value is nobody, and cannot make a request.
type Identity struct {
	isSet   bool
	account string
}

// Host is the identity of the host's own kubeconfig.
var Host = Identity{isSet: true}

// IdentityOf returns that of a ServiceAccount, given as namespace/name. An empty name stands for [Host].
func IdentityOf(account string) Identity { return Identity{isSet: true, account: account} }

// Account is the ServiceAccount as namespace/name, or empty for [Host].
func (i Identity) Account() string { return i.account }

func (i Identity) user() string {
	return "system:serviceaccount:" + strings.Replace(i.account, "/", ":", 1)
}
