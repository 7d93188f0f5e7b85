// Command clientgo follows pods with client-go's stock typed, dynamic and metadata informers,
// and reports what they see and do as JSON lines on standard output.
//
// Each line on standard input asks for the contents of the informers' stores.
// The program ends when standard input does, so it cannot outlive its test.
package main

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
)

var (
	kubeconfig = flag.String("kubeconfig", "", "path of the kubeconfig")
	context    = flag.String("context", "", "context to use instead of the current one")
	namespace  = flag.String("namespace", metav1.NamespaceAll, "namespace to follow instead of all")
	selector   = flag.String("selector", "", "label selector")
	streaming  = flag.Bool("streaming", true, "use streaming lists (the WatchListClient feature gate)")
)

type fields map[string]any

var output sync.Mutex

func report(kind, informer string, line fields) {
	line["kind"], line["informer"] = kind, informer
	output.Lock()
	defer output.Unlock()
	if err := json.NewEncoder(os.Stdout).Encode(line); err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// recorder reports every request of one informer. Status 0 means that no answer came.
type recorder struct {
	informer string
	next     http.RoundTripper
}

func (r recorder) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := r.next.RoundTrip(request)
	status := 0
	if err == nil {
		status = response.StatusCode
	}
	query := map[string]string{}
	for key, values := range request.URL.Query() {
		query[key] = values[0]
	}
	report("request", r.informer, fields{"path": request.URL.Path, "query": query, "status": status})
	return response, err
}

func recorded(config *rest.Config, informer string) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return recorder{informer, next} })
	return config
}

func newInformers(config *rest.Config) map[string]cache.SharedIndexInformer {
	const noResync = 0
	pods := corev1.SchemeGroupVersion.WithResource("pods")
	narrow := func(options *metav1.ListOptions) { options.LabelSelector = *selector }
	return map[string]cache.SharedIndexInformer{
		"typed": coreinformers.NewFilteredPodInformer(
			kubernetes.NewForConfigOrDie(recorded(config, "typed")),
			*namespace, noResync, cache.Indexers{}, narrow),
		"dynamic": dynamicinformer.NewFilteredDynamicInformer(
			dynamic.NewForConfigOrDie(recorded(config, "dynamic")),
			pods, *namespace, noResync, cache.Indexers{}, narrow).Informer(),
		"metadata": metadatainformer.NewFilteredMetadataInformer(
			metadata.NewForConfigOrDie(recorded(config, "metadata")),
			pods, *namespace, noResync, cache.Indexers{}, narrow).Informer(),
	}
}

func follow(name string, informer cache.SharedIndexInformer) {
	event := func(eventType string, object any) {
		// A tombstone stands for a deletion that the informer only inferred from a relist.
		tombstone, inferred := object.(cache.DeletedFinalStateUnknown)
		if inferred {
			object = tombstone.Obj
		}
		pod := must(meta.Accessor(object))
		report("event", name, fields{
			"type": eventType, "namespace": pod.GetNamespace(), "name": pod.GetName(),
			"uid": pod.GetUID(), "resourceVersion": pod.GetResourceVersion(), "inferred": inferred,
		})
	}
	handler := must(informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { event("ADDED", object) },
		UpdateFunc: func(_, object any) { event("MODIFIED", object) },
		DeleteFunc: func(object any) { event("DELETED", object) },
	}))
	go informer.Run(wait.NeverStop)
	cache.WaitForCacheSync(wait.NeverStop, handler.HasSynced)
	report("synced", name, fields{})
}

func main() {
	flag.Parse()
	// client-go reads its feature gates from the environment, on first use.
	if err := os.Setenv("KUBE_FEATURE_WatchListClient", strconv.FormatBool(*streaming)); err != nil {
		log.Fatal(err)
	}
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(
		&clientcmd.ClientConfigLoadingRules{ExplicitPath: *kubeconfig},
		&clientcmd.ConfigOverrides{CurrentContext: *context},
	).ClientConfig()
	if err != nil {
		log.Fatal(fmt.Errorf("reading %s: %w", *kubeconfig, err))
	}
	informers := newInformers(config)
	for name, informer := range informers {
		go follow(name, informer)
	}
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		for name, informer := range informers {
			report("store", name, fields{"keys": informer.GetStore().ListKeys()})
		}
	}
}
