package testenv

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stagehost/stagehost/api/v1alpha1"
)

// APIServer is the environment variable that names a kube-apiserver to run in place of the built-in one.
const APIServer = "STAGEHOST_KUBE_APISERVER"

// Cluster is a running stagehost-cluster with fake workloads.
type Cluster struct {
	*Process
	Dir        string
	Kubeconfig string
	// Config, Client and Clientset are an administrator's, with no cache.
	Config    *rest.Config
	Client    client.WithWatch
	Clientset *kubernetes.Clientset

	audit bool
	env   []string
}

// StartCluster starts a cluster in a directory, and returns when it is ready. env adds to its environment.
func StartCluster(ctx context.Context, dir string, audit bool, env ...string) (*Cluster, error) {
	c := &Cluster{Dir: dir, Kubeconfig: filepath.Join(dir, "kubeconfig"), audit: audit, env: env}
	if err := c.Restart(ctx); err != nil {
		return nil, err
	}
	var err error
	c.Config, err = clientcmd.BuildConfigFromFlags("", c.Kubeconfig)
	if err != nil {
		return nil, err
	}
	c.Config.QPS, c.Config.UserAgent, c.Config.WarningHandler = -1, "testenv", rest.NoWarnings{}
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), apiextensionsv1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	c.Client, err = client.NewWithWatch(c.Config, client.Options{Scheme: scheme})
	if err != nil {
		return nil, err
	}
	c.Clientset, err = kubernetes.NewForConfig(c.Config)
	return c, err
}

// Restart starts a cluster that has been stopped or killed, at the same address.
func (c *Cluster) Restart(ctx context.Context) error {
	binary, err := ClusterBinary(ctx)
	if err != nil {
		return err
	}
	args := []string{"--dir", c.Dir, "--fake-workloads"}
	if c.audit {
		args = append(args, "--audit-log", c.auditLog())
	}
	if program := os.Getenv(APIServer); program != "" {
		args = append(args, "--kube-apiserver", program)
	}
	cmd := exec.CommandContext(context.WithoutCancel(ctx), binary, args...)
	cmd.Env = append(os.Environ(), c.env...)
	c.Process, err = StartCommand(cmd)
	if err != nil {
		return err
	}
	err = Until(ctx, 3*time.Minute, func() error {
		if strings.Contains(c.Output(), "Cluster ready") || c.Exited() {
			return nil
		}
		return errors.New("not ready")
	})
	if err != nil || c.Exited() {
		c.Kill()
		return fmt.Errorf("the cluster did not start: %s", c.Output())
	}
	return nil
}

func (c *Cluster) auditLog() string { return filepath.Join(c.Dir, "audit.log") }

// Request is a line of the audit log. A watch has one line when it starts and one when it ends.
type Request struct {
	AuditID    string
	Stage      string
	Verb       string
	RequestURI string
	UserAgent  string
	ObjectRef  struct{ Resource, Subresource, Namespace, Name string }
}

func (r Request) String() string { return r.Verb + " " + r.RequestURI }

// IsWrite reports whether the request could change something.
func (r Request) IsWrite() bool { return r.Verb != "get" && r.Verb != "list" && r.Verb != "watch" }

// AuditReader reads the audit log from where it last stopped.
type AuditReader struct {
	cluster *Cluster
	offset  int64
}

// Audit returns a reader of the requests from now on.
func (c *Cluster) Audit(ctx context.Context) (*AuditReader, error) {
	info, err := os.Stat(c.auditLog())
	if err != nil {
		return nil, err
	}
	r := &AuditReader{c, info.Size()}
	_, err = r.Next(ctx, "")
	return r, err
}

// Next returns the requests since the last call whose user agent has the prefix.
func (r *AuditReader) Next(ctx context.Context, userAgent string) (requests []Request, err error) {
	// A request is logged after it is answered, so a marker shows when the log has caught up.
	marker := rand.Text()
	if err := r.cluster.Clientset.Discovery().RESTClient().Get().AbsPath("/version").Param("marker", marker).Do(ctx).Error(); err != nil {
		return nil, err
	}
	file, err := os.Open(r.cluster.auditLog())
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	err = Until(ctx, time.Minute, func() error {
		lines := bufio.NewReader(io.NewSectionReader(file, r.offset, 1<<62))
		for {
			line, err := lines.ReadBytes('\n')
			if err != nil {
				return err
			}
			r.offset += int64(len(line))
			var request Request
			if json.Unmarshal(line, &request) != nil {
				continue // the reader began in the middle of this line
			}
			if strings.Contains(request.RequestURI, marker) {
				return nil
			}
			if strings.HasPrefix(request.UserAgent, userAgent) {
				requests = append(requests, request)
			}
		}
	})
	return requests, err
}
