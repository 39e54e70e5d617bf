//go:build !wasip1

package sdk

import (
	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk/internal/bridge"
)

// hostImport is one import. Outside a guest, package sdktest answers it.
type hostImport struct{ name string }

func importOf(i bridge.Import) hostImport { return hostImport{i.Name} }

func (i hostImport) call(host bridge.Host, request []byte) []byte { return host.Call(i.name, request) }

var (
	requeueImport      = hostImport{abi.ImportRequeue}
	kubeGetImport      = hostImport{abi.ImportKubeGet}
	kubeListImport     = hostImport{abi.ImportKubeList}
	kubeApplyImport    = hostImport{abi.ImportKubeApply}
	kubeChildrenImport = hostImport{abi.ImportKubeChildren}
	kubeCreateImport   = hostImport{abi.ImportKubeCreate}
	kubePatchImport    = hostImport{abi.ImportKubePatch}
	kubeDeleteImport   = hostImport{abi.ImportKubeDelete}
	kubeDiscoverImport = hostImport{abi.ImportKubeDiscover}
	kubeClustersImport = hostImport{abi.ImportKubeClusters}
	eventImport        = hostImport{abi.ImportEvent}
	stateGetImport     = hostImport{abi.ImportStateGet}
	stateSetImport     = hostImport{abi.ImportStateSet}
	cacheGetImport     = hostImport{abi.ImportCacheGet}
	cacheSetImport     = hostImport{abi.ImportCacheSet}
	httpFetchImport    = hostImport{abi.ImportHTTPFetch}
	yamlDecodeImport   = hostImport{abi.ImportYAMLDecode}
	gzipDecodeImport   = hostImport{abi.ImportGzipDecode}
	gzipEncodeImport   = hostImport{abi.ImportGzipEncode}
	celCheckImport     = hostImport{abi.ImportCELCheck}
	celEvalImport      = hostImport{abi.ImportCELEval}
)
