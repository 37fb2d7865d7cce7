package survey

import (
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/swab-gc/swab/api/v1alpha1"
	"github.com/swab-gc/swab/internal/cluster/owners"
	"github.com/swab-gc/swab/internal/kube"
)

// The few types whose metadata is not enough are read here.

var (
	apiServices = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}
	nodeReports = v1alpha1.GroupVersion.WithResource("nodereports")
)

// Paged calls read for each page of a list, which gives the token for the next.
func Paged(read func(metav1.ListOptions) (next string, err error)) (err error) {
	for options := (metav1.ListOptions{Limit: kube.PageSize}); ; {
		if options.Continue, err = read(options); err != nil || options.Continue == "" {
			return err
		}
	}
}

// EachPod reads whole pods, a page at a time.
func (v *View) EachPod(ctx context.Context, namespace string, visit func(*corev1.Pod)) error {
	return Paged(func(options metav1.ListOptions) (string, error) {
		page, err := v.Client.CoreV1().Pods(namespace).List(ctx, options)
		if err != nil {
			return "", err
		}
		for i := range page.Items {
			delete(page.Items[i].Annotations, corev1.LastAppliedConfigAnnotation)
			visit(&page.Items[i])
		}
		return page.Continue, nil
	})
}

// UsersOf gives the pods that keep a claim from going, as a finished one still does. It is nil if pods cannot be read.
func (v *View) UsersOf(ctx context.Context, claim *owners.Object) []*owners.Object {
	if _, done := v.claimUsers[claim.Namespace]; !done {
		v.claimUsers[claim.Namespace] = v.readClaimUsers(ctx, claim.Namespace)
	}
	if users := v.claimUsers[claim.Namespace]; users != nil {
		return append([]*owners.Object{}, users[claim.Name]...)
	}
	return nil
}

func (v *View) readClaimUsers(ctx context.Context, namespace string) map[string][]*owners.Object {
	users, pods := map[string][]*owners.Object{}, v.Type(Pods)
	err := v.EachPod(ctx, namespace, func(pod *corev1.Pod) {
		for _, volume := range pod.Spec.Volumes {
			claim, shutDown := "", pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0
			if volume.PersistentVolumeClaim != nil {
				claim = volume.PersistentVolumeClaim.ClaimName
			} else if volume.Ephemeral != nil && !shutDown {
				claim = pod.Name + "-" + volume.Name
			}
			if claim != "" && pod.Spec.NodeName != "" {
				users[claim] = append(users[claim], v.put(pods, &pod.ObjectMeta))
			}
		}
	})
	if !v.Saw(Pods.String(), err) {
		return nil
	}
	return users
}

// ReadJSON reads an object for which swab links no typed client.
func (v *View) ReadJSON(ctx context.Context, resource schema.GroupVersionResource, namespace, name string, into any) bool {
	return v.Saw(resource.GroupResource().String(), decode(ctx, v.request(resource, namespace).Name(name), into))
}

// ListJSON is ReadJSON for the objects that match a label selector.
func ListJSON[T any](ctx context.Context, v *View, resource schema.GroupVersionResource, namespace, selector string) (all []T, seen bool) {
	seen = v.Saw(resource.GroupResource().String(), Paged(func(options metav1.ListOptions) (string, error) {
		var page struct {
			Metadata metav1.ListMeta
			Items    []T
		}
		options.LabelSelector = selector
		err := decode(ctx, v.request(resource, namespace).SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion), &page)
		all = append(all, page.Items...)
		return page.Metadata.Continue, err
	}))
	return all, seen
}

func (v *View) request(resource schema.GroupVersionResource, namespace string) *rest.Request {
	return v.Client.CoreV1().RESTClient().Get().AbsPath("apis", resource.Group, resource.Version).
		NamespaceIfScoped(namespace, namespace != "").Resource(resource.Resource).SetHeader("Accept", runtime.ContentTypeJSON)
}

func decode(ctx context.Context, request *rest.Request, into any) error {
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return err
	}
	body, _ := result.Raw()
	return json.Unmarshal(body, into)
}

// ServiceName is the Service behind an APIService or a webhook.
type ServiceName struct{ Namespace, Name string }

// APIService is the part of one that says whether it works.
type APIService struct {
	Metadata struct{ Name string }
	Spec     struct{ Service *ServiceName }
	Status   struct{ Conditions []metav1.Condition }
}

// UnavailableAPIServices gives those that are down.
func (v *View) UnavailableAPIServices(ctx context.Context) []APIService {
	all, _ := ListJSON[APIService](ctx, v, apiServices, "", "")
	return slices.DeleteFunc(all, func(s APIService) bool { return s.Outage() == nil })
}

// Outage gives the condition that says that the service is not available, or nil.
func (s APIService) Outage() *metav1.Condition {
	for _, c := range s.Status.Conditions {
		if c.Type == "Available" && c.Status != metav1.ConditionTrue {
			return &c
		}
	}
	return nil
}

// NodeReports gives the agents' reports, and none if their CRD is not installed.
func (v *View) NodeReports(ctx context.Context) []v1alpha1.NodeReport {
	if v.Type(nodeReports.GroupResource()) == nil {
		return nil
	}
	all, _ := ListJSON[v1alpha1.NodeReport](ctx, v, nodeReports, "", "")
	return all
}

// NodeReport gives one node's report, if it has one.
func (v *View) NodeReport(ctx context.Context, node string) (r v1alpha1.NodeReport, found bool) {
	found = v.Type(nodeReports.GroupResource()) != nil && v.ReadJSON(ctx, nodeReports, "", node, &r)
	return r, found
}
