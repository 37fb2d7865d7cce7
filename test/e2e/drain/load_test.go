//go:build linux

package drain

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/swab-gc/swab/test/fixture"
	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
)

// deployServer runs the Deployment web on real nodes, behind a Service.
func (w *env) deployServer(replicas int32, changes ...fixture.PodChange) {
	w.Helper()
	w.deploy("web", replicas, rollingUpdate, append(changes, func(pod *corev1.PodTemplateSpec) {
		main := &pod.Spec.Containers[0]
		// As any server behind a Service must, it goes on answering for a moment after it has been told to stop.
		main.Command = []string{"sh", "-c", `trap 'sleep 4; exit 0' TERM; cd /tmp; hostname >index.html; httpd -f & wait`}
		main.ReadinessProbe = &corev1.Probe{PeriodSeconds: 1, TimeoutSeconds: 10, ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(80)}}}
	})...)
	w.ok(w.client.CoreV1().Services(w.Namespace).Create(w.ctx, &corev1.Service{ObjectMeta: named("web"), Spec: corev1.ServiceSpec{
		Selector: fixture.App("web").MatchLabels, Ports: []corev1.ServicePort{{Port: 80}},
	}}, metav1.CreateOptions{}))
	w.eventually("the Service to answer", func() bool { return w.request(0) == nil })
}

// startLoad calls the Service ten times a second. stop fails the test if any call has failed.
func (w *env) startLoad() (stop func()) {
	ctx, cancel := context.WithTimeout(w.ctx, 15*time.Minute)
	var failures []error
	sent, done := 0, make(chan struct{})
	w.Cleanup(func() { cancel(); <-done })
	go func() {
		defer close(done)
		for pace := time.Tick(100 * time.Millisecond); ctx.Err() == nil; sent++ {
			if err := w.request(sent); err != nil {
				failures = append(failures, err)
			}
			<-pace
		}
	}()
	return func() {
		w.Helper()
		cancel()
		<-done
		if w.Logf("%d requests", sent); len(failures) > 0 || sent == 0 {
			w.Errorf("%d of %d requests failed: %v", len(failures), sent, errors.Join(failures...))
		}
	}
}

// request plays the part of kube-proxy, which the lab lacks: it sends a request to one of the Service's ready endpoints.
func (w *env) request(turn int) error {
	l := w.Lab
	ctx, cancel := context.WithTimeout(w.ctx, labtest.DefaultTimeout)
	defer cancel()
	list, err := l.Client.DiscoveryV1().EndpointSlices(w.Namespace).List(ctx, metav1.ListOptions{LabelSelector: "kubernetes.io/service-name=web"})
	if err != nil {
		return err
	}
	var addresses, nodes []string
	for _, slice := range list.Items {
		for _, endpoint := range slice.Endpoints {
			if *endpoint.Conditions.Ready {
				addresses, nodes = append(addresses, endpoint.Addresses[0]), append(nodes, *endpoint.NodeName)
			}
		}
	}
	if len(addresses) == 0 {
		return errors.New("the Service has no ready endpoint")
	}
	node := l.Nodes[slices.IndexFunc(l.Nodes, func(n *lab.Node) bool { return n.Name == nodes[turn%len(nodes)] })]
	get, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addresses[turn%len(addresses)], nil)
	if err != nil {
		return err
	}
	response, err := (&http.Transport{DialContext: node.Dial, DisableKeepAlives: true}).RoundTrip(get)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return nil
}
