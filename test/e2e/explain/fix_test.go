//go:build linux

package explain

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/test/fixture"
)

// mend clears a stuck case with the commands that why has printed: by pasting those at the indexes, or with the last, which is swab fix.
func (c cluster) mend(commands []string, indexes ...int) {
	c.t.Helper()
	c.mendWhile(commands, indexes, func() {})
}

var consentFlag = regexp.MustCompile(` --(remove-finalizer|delete-apiservice|delete-webhook|detach|delete-pod)=\S+`)

func (c cluster) mendWhile(commands []string, indexes []int, meanwhile func()) {
	c.t.Helper()
	if !c.byFix {
		for _, i := range indexes {
			c.runStep(commands[i])
		}
		meanwhile()
		return
	}
	look := commands[len(commands)-1]
	advice := commandsIn(c.changesNothing(look))
	apply := advice[len(advice)-1] + " --yes"
	if consentFlag.MatchString(apply) {
		c.changesNothing(consentFlag.ReplaceAllString(apply, ""))
		c.changesNothing(consentFlag.ReplaceAllString(apply, "$0-other"))
	}
	run := c.shell(apply).Start()
	meanwhile()
	if out := c.exits(0, run).Stdout.String(); !strings.HasSuffix(out, " is gone.\n") || strings.Contains(run.Stderr.String(), "could not") || len(c.backups(run)) == 0 {
		c.t.Errorf("%s gave %s", apply, out)
	}
}

// changesNothing runs swab fix, which must exit with 3 and send no write.
func (c cluster) changesNothing(line string) string {
	c.t.Helper()
	kubeconfig := " --kubeconfig=" + fixture.Proxy(c.t, c.Lab, func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method != http.MethodGet {
			c.t.Errorf("%s sent %s %s", line, r.Method, r.URL)
		}
		return false
	})
	return strings.ReplaceAll(c.exits(3, c.shell(line+kubeconfig).Start()).Stdout.String(), kubeconfig, "")
}

// backups gives the names of the objects that a run has saved.
func (c cluster) backups(run *fixture.Run) (names []string) {
	files, err := filepath.Glob(filepath.Join(run.Command.Dir, "swab-backup", "*"))
	c.Must(err)
	for _, file := range files {
		var list metav1.PartialObjectMetadataList
		content, err := os.ReadFile(file)
		c.Must(err)
		c.Must(json.Unmarshal(content, &list))
		if info, err := os.Stat(file); err != nil || info.Mode() != 0o600 || strings.Contains(string(content), password) {
			c.t.Errorf("%s is %v, %v, and has %s", file, info, err, content)
		}
		for _, item := range list.Items {
			names = append(names, item.Kind+"/"+item.Name)
		}
	}
	return names
}

// onTerminal types an answer once the question has been asked.
func (c cluster) onTerminal(line, question, answer string) *fixture.Run {
	keyboard, terminal := fixture.Terminal(c.t)
	run := c.shell("exec " + line)
	run.Command.Stdin = terminal
	run.Start().AwaitText(question)
	_, err := keyboard.WriteString(answer)
	c.Must(err)
	return run
}

const allow = " --apply --yes --remove-finalizer=example.com/cleanup"

func liveController(c cluster) {
	c.deployment("alive-operator", 1)
	c.delete(c.create("v1 ConfigMap", "a", withFinalizer), background)
	c.runStep(c.await("why cm/a -n alive", 3, "which has 1 ready pod [FinalizerPending]")[0])
	if out := c.changesNothing("swab fix cm/a -n alive" + allow); !strings.Contains(out, "swab will not do this, because its controller may be deployment.apps/alive-operator") {
		c.t.Error(out)
	}
	c.await("fix ns/alive --remove-finalizer=kubernetes", 2, "never removes the finalizer kubernetes")
	c.await("fix deploy/alive-operator -n alive"+allow, 0, "nothing to fix")
}

func consentAtThePrompt(c cluster) {
	key := c.create("v1 Secret", "key", "stringData: {password: "+password+"}, metadata: {finalizers: [example.com/cleanup, example.com/other], annotations: {copy: "+password+"}}")
	c.delete(key, background)
	const line, question = "swab fix secret/key -n prompt --apply", "Type example.com/cleanup to allow this"
	c.await(line[len("swab "):], 2, "standard input is not a terminal; add --yes")
	c.exits(3, c.onTerminal(line, question, "y\ny\n"))
	interrupted := c.onTerminal(line, question, "")
	interrupted.Signal(os.Interrupt)
	if c.exits(1, interrupted); len(c.get(key).GetFinalizers()) != 2 {
		c.t.Fatal("a finalizer was removed without consent")
	}
	run := c.exits(3, c.onTerminal(line+" --timeout=1s", question, "example.com/cleanup\n\n"))
	if got := fmt.Sprint(c.get(key).GetFinalizers(), c.backups(run)); got != "[example.com/other] [Secret/key]" {
		c.t.Errorf("the finalizers and the backups are %s", got)
	}
	if events := c.field("events --field-selector=reason=Fixed,involvedObject.name=key", ".items[*].message"); !strings.Contains(events, "--remove-finalizer=example.com/cleanup") {
		c.t.Errorf("the Events say %q", events)
	}
}

func killedInMidStep(c cluster) {
	const count, beforeKill = 60, 25
	for i := range count {
		c.create("v1 ConfigMap", fmt.Sprint("a", i), withFinalizer)
	}
	outside := c
	outside.ns = "default"
	bystander := outside.create("v1 ConfigMap", "bystander", withFinalizer)
	c.delete(bystander, background)
	c.delete(c.namespace, background)
	c.await("why ns/killed", 3, "for all 60 objects")
	var patches atomic.Int32
	run := c.shell("exec swab fix ns/killed" + allow + " --kubeconfig=" + fixture.Proxy(c.t, c.Lab, func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method != http.MethodPatch || patches.Add(1) <= beforeKill {
			return false
		}
		// The server notices a closed connection only once the body has been read.
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
		return true
	})).Start()
	c.await("why ns/killed", 3, fmt.Sprintf("for all %d objects", count-beforeKill))
	if run.Kill(); len(c.backups(run)) != count {
		c.t.Errorf("it saved only %v", c.backups(run))
	}
	var result struct {
		Gone  bool
		Steps []struct {
			State   string
			Objects []string
		}
	}
	c.Must(json.Unmarshal([]byte(c.runStep("swab fix ns/killed -o json"+allow)), &result))
	if left := len(result.Steps[0].Objects); !result.Gone || result.Steps[0].State != "done" || left != count-beforeKill || c.get(bystander) == nil {
		c.t.Errorf("the second run gave %+v, and the bystander is %v", result, c.get(bystander))
	}
	c.await("fix ns/killed"+allow, 0, "namespace/killed is gone.")
}

// changedBeforeTheWrite changes each object between swab's look at it and its write.
func changedBeforeTheWrite(c cluster) {
	for name, change := range map[string]string{
		"namesake": `kubectl patch cm/namesake -n replaced --type=merge -p '{"metadata":{"finalizers":null}}' && kubectl create -n replaced -f ` +
			c.file("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: namesake, finalizers: [example.com/cleanup]}"),
		"edited": "kubectl label cm/edited -n replaced edited=true",
	} {
		o := c.create("v1 ConfigMap", name, withFinalizer)
		c.delete(o, background)
		var once sync.Once
		run := c.exits(0, c.shell("swab fix -n replaced cm/"+name+allow+" --kubeconfig="+fixture.Proxy(c.t, c.Lab, func(_ http.ResponseWriter, r *http.Request) bool {
			if r.Method == http.MethodPatch {
				once.Do(func() { c.runStep(change) })
			}
			return false
		})).Start())
		if live := c.get(o); name == "namesake" && (live == nil || len(live.GetFinalizers()) != 1) || name == "edited" && (live != nil || len(c.backups(run)) != 2) {
			c.t.Errorf("%s is %v, with the backups %v", name, live, c.backups(run))
		}
	}
}
