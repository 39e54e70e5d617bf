// +groupName=examples.stagehost.dev
// +versionName=v1
package main

import (
	"time"

	"github.com/stagehost/stagehost/sdk"
)

// Postgres is one PostgreSQL server.
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=postgreses
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Last backup",type=date,JSONPath=`.status.lastBackup`
type Postgres struct {
	sdk.Metadata `json:",inline"`

	// +kubebuilder:default={}
	Spec   Spec   `json:"spec,omitempty"`
	Status Status `json:"status,omitempty"`
}

// Spec is what is asked for.
// +kubebuilder:validation:XValidation:rule="has(self.storageClassName) == has(oldSelf.storageClassName)",message="a claim cannot change its class"
type Spec struct {
	// Version is the major version.
	// +kubebuilder:default=17
	// +kubebuilder:validation:Minimum=14
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="another major version cannot read the data"
	Version int `json:"version,omitempty"`
	// Storage is the size of the claim for the data, and of that for the backups.
	// +kubebuilder:default="1Gi"
	// +kubebuilder:validation:Pattern=`^[1-9][0-9]{0,5}[MGT]i$`
	// +kubebuilder:validation:MaxLength=8
	// +kubebuilder:validation:XValidation:rule="!quantity(self).isLessThan(quantity(oldSelf))",message="a claim cannot shrink"
	Storage string `json:"storage,omitempty"`
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a claim cannot change its class"
	StorageClassName *string `json:"storageClassName,omitempty"`
	// Roles may log in with the password in Secret NAME.ROLE. One that is taken off the list is not dropped.
	// +listType=set
	// +kubebuilder:validation:items:Pattern=`^[a-z]([a-z0-9_]{0,61}[a-z0-9])?$`
	Roles []string `json:"roles,omitempty"`
	// Databases are never dropped either.
	// +listType=map
	// +listMapKey=name
	Databases []Database `json:"databases,omitempty"`
	Backup    *Backup    `json:"backup,omitempty"`
	// DeletionPolicy says what becomes of the claims and the passwords when the object is deleted.
	// +kubebuilder:default=Retain
	// +kubebuilder:validation:Enum=Retain;Delete
	DeletionPolicy string `json:"deletionPolicy,omitempty"`
}

// Database is one to create.
type Database struct {
	// +kubebuilder:validation:Pattern=`^[a-z][a-z0-9_]{0,62}$`
	Name string `json:"name"`
	// Owner is one of the roles.
	Owner string `json:"owner"`
}

// Backup says when to dump all databases into claim NAME-backups.
type Backup struct {
	// Schedule is as in a CronJob, such as "0 3 * * *".
	Schedule string `json:"schedule"`
	// +kubebuilder:default=UTC
	TimeZone string `json:"timeZone,omitempty"`
}

// Status is what has been done.
type Status struct {
	// Address is where clients connect.
	Address string `json:"address,omitempty"`
	// LastBackup is when one last succeeded.
	LastBackup *time.Time `json:"lastBackup,omitempty"`

	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []sdk.Condition `json:"conditions,omitempty"`
}
