package abi

import (
	"encoding/json"
	"fmt"
	"slices"
)

// Request is what the API server asks about.
type Request struct {
	// Operation is empty in the convert stage.
	Operation Operation `json:"operation,omitempty"`
	// OldObject is the stored object, on UPDATE and DELETE.
	OldObject json.RawMessage `json:"oldObject,omitempty"`
	UserInfo  UserInfo        `json:"userInfo,omitzero"`
	DryRun    bool            `json:"dryRun"`
	// APIVersion is the one that the convert stage is to give.
	APIVersion string `json:"apiVersion,omitempty"`
}

// UserInfo says who made a request.
type UserInfo struct {
	Username string              `json:"username,omitempty"`
	UID      string              `json:"uid,omitempty"`
	Groups   []string            `json:"groups,omitempty"`
	Extra    map[string][]string `json:"extra,omitempty"`
}

// FieldError is one thing that is wrong with an object.
type FieldError struct {
	// Field is a path such as spec.ports[0].name.
	Field   string `json:"field"`
	Message string `json:"message"`
}

// Operation is what a request does to its object.
type Operation string

// The operations.
const (
	OperationCreate Operation = "CREATE"
	OperationUpdate Operation = "UPDATE"
	OperationDelete Operation = "DELETE"
)

// operations is in the order of the bits of [Operations].
var operations = []Operation{OperationCreate, OperationUpdate, OperationDelete}

// Operations is a set, such as OnCreate|OnDelete. In JSON it is a list of operations.
type Operations uint8

// The members of [Operations].
const (
	OnCreate Operations = 1 << iota
	OnUpdate
	OnDelete
)

// List returns the members.
func (o Operations) List() (list []Operation) {
	for bit, operation := range operations {
		if o&(1<<bit) != 0 {
			list = append(list, operation)
		}
	}
	return list
}

// MarshalJSON writes a list.
func (o Operations) MarshalJSON() ([]byte, error) { return json.Marshal(o.List()) }

// UnmarshalJSON reads a list.
func (o *Operations) UnmarshalJSON(data []byte) error {
	var list []Operation
	if err := json.Unmarshal(data, &list); err != nil {
		return err
	}
	*o = 0
	for _, operation := range list {
		bit := slices.Index(operations, operation)
		if bit < 0 {
			return fmt.Errorf("operation %.40q is not CREATE, UPDATE or DELETE", operation)
		}
		*o |= 1 << bit
	}
	return nil
}
