package drain

import (
	"encoding/base64"
	"encoding/json"
	"os"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

const tokenFile = "/var/run/secrets/kubernetes.io/serviceaccount/token"

// OwnPod names the pod that this program runs in, from POD_NAMESPACE and POD_NAME or else from
// the pod's service account token. Outside a pod it is empty.
func OwnPod() types.NamespacedName {
	if self := (types.NamespacedName{Namespace: os.Getenv("POD_NAMESPACE"), Name: os.Getenv("POD_NAME")}); self.Namespace != "" && self.Name != "" {
		return self
	}
	token, err := os.ReadFile(tokenFile)
	if err != nil {
		return types.NamespacedName{}
	}
	return podOfToken(string(token))
}

// podOfToken does better than the host name, which is the node's in a pod on the host network.
func podOfToken(token string) types.NamespacedName {
	var claims struct {
		Bound struct {
			Namespace string
			Pod       struct{ Name string }
		} `json:"kubernetes.io"`
	}
	_, rest, _ := strings.Cut(token, ".")
	encoded, _, _ := strings.Cut(rest, ".")
	payload, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil || json.Unmarshal(payload, &claims) != nil {
		return types.NamespacedName{}
	}
	return types.NamespacedName{Namespace: claims.Bound.Namespace, Name: claims.Bound.Pod.Name}
}
