package sdk

import "github.com/stagehost/stagehost/api/abi"

var (
	requeueImport      = hostImport{abi.ImportRequeue, importRequeue}
	kubeGetImport      = hostImport{abi.ImportKubeGet, importKubeGet}
	kubeListImport     = hostImport{abi.ImportKubeList, importKubeList}
	kubeApplyImport    = hostImport{abi.ImportKubeApply, importKubeApply}
	kubeChildrenImport = hostImport{abi.ImportKubeChildren, importKubeChildren}
	kubeCreateImport   = hostImport{abi.ImportKubeCreate, importKubeCreate}
	kubePatchImport    = hostImport{abi.ImportKubePatch, importKubePatch}
	kubeDeleteImport   = hostImport{abi.ImportKubeDelete, importKubeDelete}
	kubeDiscoverImport = hostImport{abi.ImportKubeDiscover, importKubeDiscover}
	kubeClustersImport = hostImport{abi.ImportKubeClusters, importKubeClusters}
	eventImport        = hostImport{abi.ImportEvent, importEvent}
	stateGetImport     = hostImport{abi.ImportStateGet, importStateGet}
	stateSetImport     = hostImport{abi.ImportStateSet, importStateSet}
	cacheGetImport     = hostImport{abi.ImportCacheGet, importCacheGet}
	cacheSetImport     = hostImport{abi.ImportCacheSet, importCacheSet}
	httpFetchImport    = hostImport{abi.ImportHTTPFetch, importHTTPFetch}
	yamlDecodeImport   = hostImport{abi.ImportYAMLDecode, importYAMLDecode}
	gzipDecodeImport   = hostImport{abi.ImportGzipDecode, importGzipDecode}
	gzipEncodeImport   = hostImport{abi.ImportGzipEncode, importGzipEncode}
	celCheckImport     = hostImport{abi.ImportCELCheck, importCELCheck}
	celEvalImport      = hostImport{abi.ImportCELEval, importCELEval}
)

//go:wasmimport extism:host/user requeue
func importRequeue(uint64) uint64

//go:wasmimport extism:host/user kube_get
func importKubeGet(uint64) uint64

//go:wasmimport extism:host/user kube_list
func importKubeList(uint64) uint64

//go:wasmimport extism:host/user kube_apply
func importKubeApply(uint64) uint64

//go:wasmimport extism:host/user kube_children
func importKubeChildren(uint64) uint64

//go:wasmimport extism:host/user kube_create
func importKubeCreate(uint64) uint64

//go:wasmimport extism:host/user kube_patch
func importKubePatch(uint64) uint64

//go:wasmimport extism:host/user kube_delete
func importKubeDelete(uint64) uint64

//go:wasmimport extism:host/user kube_discover
func importKubeDiscover(uint64) uint64

//go:wasmimport extism:host/user kube_clusters
func importKubeClusters(uint64) uint64

//go:wasmimport extism:host/user event
func importEvent(uint64) uint64

//go:wasmimport extism:host/user state_get
func importStateGet(uint64) uint64

//go:wasmimport extism:host/user state_set
func importStateSet(uint64) uint64

//go:wasmimport extism:host/user cache_get
func importCacheGet(uint64) uint64

//go:wasmimport extism:host/user cache_set
func importCacheSet(uint64) uint64

//go:wasmimport extism:host/user http_fetch
func importHTTPFetch(uint64) uint64

//go:wasmimport extism:host/user yaml_decode
func importYAMLDecode(uint64) uint64

//go:wasmimport extism:host/user gzip_decode
func importGzipDecode(uint64) uint64

//go:wasmimport extism:host/user gzip_encode
func importGzipEncode(uint64) uint64

//go:wasmimport extism:host/user cel_check
func importCELCheck(uint64) uint64

//go:wasmimport extism:host/user cel_eval
func importCELEval(uint64) uint64
