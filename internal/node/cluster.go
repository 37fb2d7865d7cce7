//go:build linux

package node

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
)

// checkCluster proves that credentials other than the kubelet's lead to the kubelet's cluster. A machine that
// has moved leaves a Node behind in its old cluster, and that Node matches it in every other way.
func (n *Node) checkCluster(ctx context.Context, node *corev1.Node) error {
	if n.api.kubelets || n.Kubelet.Kubeconfig == "" {
		return nil
	}
	kubelets, err := kubeletCredentials(n.Kubelet.Kubeconfig)
	if err == nil && shareAuthority(n.api.config, kubelets.config) {
		return nil
	}
	if err == nil {
		err = n.compareNode(ctx, kubelets, node)
	}
	if err != nil {
		return blind("node", fmt.Errorf("%s may be for another cluster than this kubelet's: %w", n.api.origin, err),
			"use the kubelet's own credentials, or a kubeconfig that has the same certificate authority")
	}
	return nil
}

func (n *Node) compareNode(ctx context.Context, kubelets credentials, node *corev1.Node) error {
	api, err := newAPIServer(kubelets, n.api.limit)
	if err != nil {
		return err
	}
	own, err := api.node(ctx, n.Name)
	if err == nil && own.UID != node.UID {
		return errors.New("the two have different Node objects")
	}
	return err
}

func shareAuthority(a, b *rest.Config) bool {
	others := authorities(b)
	return slices.ContainsFunc(authorities(a), func(c *x509.Certificate) bool { return slices.ContainsFunc(others, c.Equal) })
}

func authorities(config *rest.Config) []*x509.Certificate {
	certificates, err := cert.ParseCertsPEM(config.CAData)
	if err != nil {
		certificates, _ = cert.CertsFromFile(config.CAFile)
	}
	return certificates
}
