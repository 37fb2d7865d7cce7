package lab_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/test/lab"
	"github.com/swab-gc/swab/test/lab/labtest"
)

// ownerVariable holds lab.Options as JSON, and makes the test binary the owner of such a lab.
const ownerVariable = "SWAB_LAB_TEST_OWNER"

func TestMain(m *testing.M) {
	lab.Init()
	if options := os.Getenv(ownerVariable); options == "" {
		m.Run()
	} else if err := own(options); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// own starts a lab and a command in it, prints its directory, and closes it at the end of its input.
func own(encoded string) error {
	var options lab.Options
	if err := json.Unmarshal([]byte(encoded), &options); err != nil {
		return err
	}
	ctx := context.Background()
	l, err := lab.Start(ctx, options)
	if err != nil {
		return err
	}
	// The directory in its arguments marks the command as this lab's.
	if err := l.Command(ctx, "/usr/bin/tail", "-f", l.Kubeconfig).Start(); err != nil {
		return err
	}
	fmt.Println(l.Dir)
	_, _ = io.Copy(io.Discard, os.Stdin)
	return l.Close()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, containing string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), containing) {
		t.Errorf("got error %v, want one containing %q", err, containing)
	}
}

func run(t *testing.T, node *lab.Node, script string) string {
	t.Helper()
	out, err := node.Run(t.Context(), "sh", "-ec", script)
	must(t, err)
	return strings.TrimSpace(out)
}

func createPod(t *testing.T, l *lab.Lab, name string, node *lab.Node, command ...string) {
	t.Helper()
	_, err := l.Client.CoreV1().Pods("default").Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PodSpec{
			NodeSelector: map[string]string{corev1.LabelHostname: node.Name},
			Containers:   []corev1.Container{{Name: "main", Image: lab.Image, Command: command}},
		},
	}, metav1.CreateOptions{})
	must(t, err)
}

func awaitPod(t *testing.T, l *lab.Lab, name string, restarts int32) (pod *corev1.Pod) {
	t.Helper()
	labtest.Eventually(t, "pod "+name+" to run", func() (err error) {
		if pod, err = l.Client.CoreV1().Pods("default").Get(t.Context(), name, metav1.GetOptions{}); err != nil {
			return err
		}
		if s := pod.Status.ContainerStatuses; len(s) != 1 || s[0].State.Running == nil || s[0].RestartCount != restarts {
			return fmt.Errorf("its status is %s", &pod.Status)
		}
		return nil
	})
	return pod
}
