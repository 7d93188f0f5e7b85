// Command peer does with client-go what the library does, for comparison.
//
//	peer whole|metadata KUBECONFIG gzip|plain   sync a pod informer for each context, and print the cost
//	peer lead KUBECONFIG NAMESPACE              compete for the Lease "lock" until standard input ends
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"runtime"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

func liveHeap() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties sync.Pool
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

func measure(whole bool, path string, gzip bool) {
	file := clientcmd.GetConfigFromFileOrDie(path)
	var informers []cache.SharedIndexInformer
	var synced []cache.InformerSynced
	heap := liveHeap()
	cpu := cpuSeconds()
	for name := range file.Contexts {
		config, err := clientcmd.NewNonInteractiveClientConfig(*file, name, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
		check(err)
		config.ContentType, config.DisableCompression = "application/vnd.kubernetes.protobuf", !gzip
		var informer cache.SharedIndexInformer
		if whole {
			informer = coreinformers.NewPodInformer(kubernetes.NewForConfigOrDie(config), "", 0, nil)
		} else {
			pods := corev1.SchemeGroupVersion.WithResource("pods")
			informer = metadatainformer.NewFilteredMetadataInformer(
				metadata.NewForConfigOrDie(config), pods, "", 0, nil, nil).Informer()
		}
		check(informer.SetTransform(func(object any) (any, error) {
			object.(metav1.Object).SetManagedFields(nil)
			return object, nil
		}))
		go informer.Run(wait.NeverStop)
		informers, synced = append(informers, informer), append(synced, informer.HasSynced)
	}
	cache.WaitForCacheSync(wait.NeverStop, synced...)
	cpu = cpuSeconds() - cpu
	heap = liveHeap() - heap
	count := 0
	for _, informer := range informers {
		count += len(informer.GetStore().ListKeys())
	}
	check(json.NewEncoder(os.Stdout).Encode(map[string]any{"pods": count, "cpu": cpu, "heap": heap}))
}

func lead(path, namespace string) {
	config, err := clientcmd.BuildConfigFromFlags("", path)
	check(err)
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		cancel()
	}()
	leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: namespace, Name: "lock"},
			Client:     kubernetes.NewForConfigOrDie(config).CoordinationV1(),
			LockConfig: resourcelock.ResourceLockConfig{Identity: "go"},
		},
		LeaseDuration:   15 * time.Second,
		RenewDeadline:   10 * time.Second,
		RetryPeriod:     200 * time.Millisecond,
		ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(context.Context) {},
			OnStoppedLeading: func() {},
			OnNewLeader:      func(identity string) { fmt.Println(identity) },
		},
	})
}

func main() {
	if os.Args[1] == "lead" {
		lead(os.Args[2], os.Args[3])
	} else {
		measure(os.Args[1] == "whole", os.Args[2], os.Args[3] == "gzip")
	}
}
