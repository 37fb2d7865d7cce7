package node

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"
)

// echoServer answers with its name and what it was sent.
func echoServer(t *testing.T, name string) (*httptest.Server, *rest.Config) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if string(body) == "drop" {
			panic(http.ErrAbortHandler)
		}
		fmt.Fprintln(w, name, r.URL.Path, r.Header.Get("Authorization"), string(body))
	}))
	server.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
	server.StartTLS()
	t.Cleanup(server.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return server, &rest.Config{Host: server.URL, BearerToken: name + "-token", TLSClientConfig: rest.TLSClientConfig{CAData: authority}}
}

func TestFailover(t *testing.T) {
	service, pod := echoServer(t, "pod")
	direct, kubelet := echoServer(t, "kubelet")
	kubelet.Host += "/prefix"
	var failed atomic.Pointer[time.Time]
	if err := addFailover(pod, kubelet, &failed); err != nil {
		t.Fatal(err)
	}
	client, err := rest.HTTPClientFor(pod)
	if err != nil {
		t.Fatal(err)
	}
	expect := func(what, body, want string) {
		t.Helper()
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, pod.Host+"/api", strings.NewReader(body))
		request.Close = true
		response, err := client.Do(request)
		got := fmt.Sprint(err)
		if err == nil {
			defer func() { _ = response.Body.Close() }()
			content, _ := io.ReadAll(response.Body)
			got = string(content)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", what, got, want)
		}
	}
	expect("uses the Service while it answers", "a", "pod /api Bearer pod-token a")
	expect("does not repeat a request that arrived", "drop", "EOF")
	expect("does not give up on the Service for that", "b", "pod /api Bearer pod-token b")
	failed.Store(new(time.Now()))
	expect("avoids a Service that has just failed", "", "kubelet /prefix/api")
	failed.Store(new(time.Now().Add(-2 * time.Minute)))
	expect("goes back to it later", "", "pod /api")
	service.Close()
	expect("uses the kubelet's server with the pod's token", "c", "kubelet /prefix/api Bearer pod-token c")
	direct.Close()
	expect("names both when neither answers", "d", "neither the Service address nor the kubelet's server "+direct.Listener.Addr().String())
}

func TestSendsNoTokenToAServerThatTheKubeletDoesNotVerify(t *testing.T) {
	for _, kubelet := range []*rest.Config{{Host: "http://127.0.0.1:1"}, {Host: "https://127.0.0.1:1", TLSClientConfig: rest.TLSClientConfig{Insecure: true}}} {
		pod := &rest.Config{}
		if err := addFailover(pod, kubelet, nil); err == nil || pod.WrapTransport != nil {
			t.Errorf("%s was accepted", kubelet.Host)
		}
	}
}
