package v1alpha1_test

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/stagehost/stagehost/api/v1alpha1"
)

// With the kinds in its scheme, a controller-runtime client can read and write Plugins.
func ExampleAddToScheme() {
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		panic(err)
	}
	kinds, _, _ := scheme.ObjectKinds(&v1alpha1.Plugin{})
	fmt.Println(kinds[0])
	// Output: stagehost.dev/v1alpha1, Kind=Plugin
}
