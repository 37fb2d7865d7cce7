package sweep

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/swab-gc/swab/internal/node/cni"
	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/node/state"
	"github.com/swab-gc/swab/internal/report"
)

var (
	asked    = time.Unix(1_000_000, 0)
	longAgo  = asked.Add(-time.Hour)
	keepMark = map[string]string{"swab.dev/keep": "true"}
	errTest  = errors.New("it failed")
)

var newerID = strings.Repeat("b", runtimeIDLength)

// fact adds something to what the API server and the runtime say.
type fact func(*state.Snapshot)

func apiPod(changes ...func(*corev1.Pod)) fact {
	pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web", UID: testUID}}
	for _, change := range changes {
		change(&pod)
	}
	return func(s *state.Snapshot) { s.Pods = append(s.Pods, pod) }
}

func finished(pod *corev1.Pod)   { pod.Status.Phase = corev1.PodSucceeded }
func marked(pod *corev1.Pod)     { pod.Labels = keepMark }
func hasAddress(pod *corev1.Pod) { pod.Status.PodIP = "10.0.0.2" }
func anotherUID(pod *corev1.Pod) { pod.UID = "another" }
func mirrors(pod *corev1.Pod) {
	pod.UID, pod.Annotations = "mirror", map[string]string{corev1.MirrorPodAnnotationKey: testUID}
}

func reportsRunning(pod *corev1.Pod) {
	pod.Status.InitContainerStatuses = []corev1.ContainerStatus{
		{ContainerID: "containerd://" + testID, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}},
	}
}

func markedNode(s *state.Snapshot) { s.Node.Annotations = keepMark }

func stopped(changes ...func(*state.Sandbox)) state.Sandbox {
	s := state.Sandbox{ID: testID, PodUID: testUID, Pod: "default/web", Created: longAgo, ByKubelet: true, Source: "api"}
	for _, change := range changes {
		change(&s)
	}
	return s
}

func ready(s *state.Sandbox)    { s.Ready = true }
func fromFile(s *state.Sandbox) { s.Source = "file" }
func newer(s *state.Sandbox)    { s.ID, s.Attempt, s.Created = newerID, 1, longAgo.Add(time.Minute) }

func listed(changes ...func(*state.Sandbox)) fact {
	return func(s *state.Snapshot) { s.Runtime.Sandboxes = append(s.Runtime.Sandboxes, stopped(changes...)) }
}

func container(id string, exited bool) fact {
	c := state.Container{ID: id, SandboxID: testID, PodUID: testUID, Name: "main", Exited: exited}
	return func(s *state.Snapshot) { s.Runtime.Containers = append(s.Runtime.Containers, c) }
}

// outcome is a finding's verdict, reason and result, or "" for something healthy.
func outcome(f report.Finding) string {
	return strings.TrimSpace(fmt.Sprintf("%s %s %s", f.Verdict, f.Reason, f.Result))
}

type rules map[string]struct {
	seen  evidence
	facts []fact
	want  string
}

func (r rules) check(t *testing.T) {
	t.Helper()
	for name, test := range r {
		snapshot := state.Snapshot{Node: &corev1.Node{}}
		for _, add := range test.facts {
			add(&snapshot)
		}
		o := newOwners(snapshot, asked, 10*time.Minute)
		if f := test.seen.judge(o); outcome(f) != test.want {
			t.Errorf("%s: got %q (%s), want %q", name, outcome(f), f.Message, test.want)
		}
		survivesABundle(t, name, snapshot, o, test.seen)
	}
}

func TestSandboxRules(t *testing.T) {
	plain := sandbox{Sandbox: stopped()}
	with := func(change func(*state.Sandbox)) sandbox { return sandbox{Sandbox: stopped(change)} }
	replaced := []fact{apiPod(), listed(), listed(newer)}
	rules{
		"removes one whose pod is gone":                   {plain, []fact{listed(), container("c", true)}, "garbage PodGone"},
		"removes one whose pod has only a namesake":       {plain, []fact{apiPod(anotherUID)}, "garbage PodGone"},
		"removes one that has been replaced":              {plain, replaced, "garbage Superseded"},
		"does not count one that has gone":                {sandbox{Gone: true}, nil, "uncounted"},
		"does not remove a live pod's newest":             {plain, []fact{apiPod(), listed()}, ""},
		"does not remove a mirrored pod's":                {with(fromFile), []fact{apiPod(mirrors), listed(fromFile)}, ""},
		"does not remove a replaced one that is ready":    {with(ready), replaced, ""},
		"does not remove a replaced one with containers":  {plain, append([]fact{container("c", true)}, replaced...), ""},
		"does not remove one that just got a container":   {sandbox{Sandbox: stopped(), Containers: []state.Container{{}}}, replaced, ""},
		"does not remove one that the clock calls newest": {with(func(s *state.Sandbox) { s.Created = longAgo.Add(2 * time.Minute) }), replaced, ""},
		"does not remove a replaced one with processes":   {sandbox{Sandbox: stopped(), Processes: []int{7}}, replaced, "stuck ProcessesLeft"},
		"does not kill an orphan's container":             {plain, []fact{container("c", false)}, "stuck WorkloadRunning"},
		"does not kill an orphan's processes":             {sandbox{Sandbox: stopped(), Processes: []int{7}}, nil, "stuck ProcessesLeft"},
		"does not remove a static pod's":                  {with(fromFile), nil, "keep StaticPod"},
		"does not remove one with a hash for a UID":       {with(func(s *state.Sandbox) { s.PodUID = testHash }), nil, "keep StaticPod"},
		"does not remove one made by hand":                {with(func(s *state.Sandbox) { s.ByKubelet = false }), nil, "keep NotKubernetes"},
		"does not remove one with no identity":            {sandbox{Sandbox: state.Sandbox{Created: time.Unix(0, 0)}}, nil, "stuck NoIdentity"},
		"does not remove a young one":                     {with(func(s *state.Sandbox) { s.Created = asked.Add(-time.Minute) }), nil, "keep TooYoung"},
		"does not remove one from the future":             {with(func(s *state.Sandbox) { s.Created = asked.Add(time.Hour) }), nil, "keep TooYoung"},
		"does not remove one that opted out":              {plain, []fact{listed(func(s *state.Sandbox) { s.OptedOut = true })}, "keep OptedOut"},
		"does not remove one whose pod opted out":         {plain, []fact{apiPod(marked), listed(), listed(newer)}, "keep OptedOut"},
		"still calls one stuck on a paused node":          {plain, []fact{markedNode, container("c", false)}, "stuck WorkloadRunning"},
	}.check(t)
}

func TestCgroupRules(t *testing.T) {
	empty := cgroupState{Use: host.CgroupUse{Found: 1, Changed: longAgo}}
	populated := cgroupState{Use: host.CgroupUse{Found: 1, Changed: longAgo, PIDs: []int{7}}}
	starting := cgroupState{Use: host.CgroupUse{Found: 1, Changed: asked, PIDs: []int{7}}}
	ofPod := func(c cgroupState) podCgroup {
		return podCgroup{cgroupState: c, UID: testUID, ContainerIDs: []string{testID}}
	}
	ofContainer := containerCgroup{cgroupState: empty, ID: testID, PodUID: testUID}
	rules{
		"removes a dead pod's":                          {ofPod(empty), nil, "garbage PodGone"},
		"does not count one that has gone":              {ofPod(cgroupState{}), nil, "uncounted"},
		"does not remove that of a pod in the API":      {ofPod(empty), []fact{apiPod()}, ""},
		"does not remove that of a pod in the runtime":  {ofPod(empty), []fact{listed(newer)}, ""},
		"does not remove one with a reported container": {ofPod(empty), []fact{apiPod(anotherUID, reportsRunning)}, ""},
		"does not remove one with processes":            {ofPod(populated), nil, "stuck ProcessesLeft"},
		"does not call a starting pod's stuck":          {ofPod(starting), nil, "keep TooYoung"},
		"removes a dead container's in a live pod":      {ofContainer, []fact{apiPod()}, "garbage ContainerGone"},
		"removes a dead container's in no pod":          {containerCgroup{cgroupState: empty, ID: testID}, nil, "garbage ContainerGone"},
		"leaves a container's to go with its pod's":     {ofContainer, nil, "uncounted"},
		"does not remove a known container's":           {ofContainer, []fact{container(testID, true)}, ""},
		"does not remove a container's with processes":  {containerCgroup{cgroupState: populated, ID: testID}, nil, "stuck ProcessesLeft"},
		"does not remove a reported container's":        {ofContainer, []fact{apiPod(reportsRunning)}, "keep StillReported"},
		"does not remove a part of a running orphan":    {ofContainer, []fact{listed(newer), container("c", false)}, "keep HeldByOrphan"},
	}.check(t)
}

var (
	cachedByKubelet = cni.CacheEntry{ContainerID: testID, Args: [][2]string{{"K8S_POD_UID", testUID}}}
	oldFile         = host.Entry{Changed: longAgo}
)

func TestAddressRules(t *testing.T) {
	with := func(change func(*reservation)) reservation {
		r := reservation{
			entryName: entryName{new("/lab"), "10.0.0.2"}, Address: netip.MustParseAddr("10.0.0.2"),
			File: reservationFile{cni.Reservation{ContainerID: testID}, oldFile},
		}
		change(&r)
		return r
	}
	plain, lost := with(func(*reservation) {}), with(func(r *reservation) { r.LostNamespace = true })
	rules{
		"frees an unknown sandbox's":                   {plain, nil, "garbage SandboxGone"},
		"frees one whose file is empty":                {with(func(r *reservation) { r.File.ContainerID = "" }), nil, "garbage Damaged"},
		"frees a finished pod's":                       {lost, []fact{apiPod(finished, hasAddress), listed()}, "garbage SandboxStopped"},
		"frees a replaced sandbox's":                   {lost, []fact{apiPod(), listed(), listed(newer)}, "garbage SandboxStopped"},
		"frees a stopped orphan's":                     {lost, []fact{listed()}, "garbage SandboxStopped"},
		"does not count one that has gone":             {with(func(r *reservation) { r.Gone = true }), nil, "uncounted"},
		"does not free one that it cannot read":        {with(func(r *reservation) { r.Unreadable = failureOf(errTest) }), nil, "unknown Unreadable"},
		"does not free a ready sandbox's":              {lost, []fact{listed(ready)}, ""},
		"does not free one that its pod may use again": {lost, []fact{apiPod(), listed()}, ""},
		"does not free a running orphan's":             {lost, []fact{listed(), container("c", false)}, ""},
		"does not free one whose namespace is there":   {plain, []fact{listed()}, ""},
		"does not free one that is not a sandbox's":    {with(func(r *reservation) { r.File.ContainerID = "vm1" }), nil, "keep NotKubernetes"},
		"does not free Podman's":                       {with(func(r *reservation) { r.Cached = &cni.CacheEntry{} }), nil, "keep NotKubernetes"},
		"does not free one that a namespace has":       {with(func(r *reservation) { r.UsedIn = "/pin" }), nil, "keep InUse"},
		"does not free one in a pod's status":          {plain, []fact{apiPod(hasAddress)}, "keep StillReported"},
		"does not free one whose pod opted out":        {with(func(r *reservation) { r.Cached = &cachedByKubelet }), []fact{apiPod(marked)}, "keep OptedOut"},
		"does not free a young one":                    {with(func(r *reservation) { r.File.Changed = asked }), nil, "keep TooYoung"},
	}.check(t)
}

func TestCacheEntryRules(t *testing.T) {
	with := func(change func(*cacheEvidence)) cacheEvidence {
		e := cacheEvidence{entryName: entryName{new("/results"), "lab-" + testID + "-eth0"}, File: oldFile, Entry: cachedByKubelet}
		change(&e)
		return e
	}
	broken := func(name string, err error) cacheEvidence {
		return cacheEvidence{entryName: entryName{new("/results"), name}, File: oldFile, ParseErr: failureOf(err)}
	}
	plain := with(func(*cacheEvidence) {})
	rules{
		"removes an unknown sandbox's":                   {plain, nil, "garbage SandboxGone"},
		"removes a bare result named for one":            {broken(testID, cni.ErrAnonymous), nil, "garbage SandboxGone"},
		"removes a malformed one named for one":          {broken(testID, cni.ErrMalformed), nil, "garbage Damaged"},
		"removes one that was cut short":                 {broken("x", cni.ErrCutShort), nil, "garbage Damaged"},
		"does not count one that has gone":               {with(func(e *cacheEvidence) { e.Gone = true }), nil, "uncounted"},
		"does not remove one named for a known sandbox":  {broken(testID, cni.ErrMalformed), []fact{listed()}, ""},
		"does not remove one that names a known sandbox": {with(func(e *cacheEvidence) { e.Base = "x" }), []fact{listed()}, ""},
		"does not remove some other file":                {broken("notes", cni.ErrMalformed), nil, "keep NotKubernetes"},
		"does not remove a directory":                    {with(func(e *cacheEvidence) { e.File.Type = fs.ModeDir }), nil, "keep NotKubernetes"},
		"does not remove Podman's":                       {with(func(e *cacheEvidence) { e.Entry.Args = nil }), nil, "keep NotKubernetes"},
		"does not remove one whose namespace is in use":  {with(func(e *cacheEvidence) { e.Processes = []int{7} }), nil, "keep InUse"},
		"does not remove one whose pod opted out":        {plain, []fact{apiPod(marked)}, "keep OptedOut"},
		"does not remove a young one":                    {with(func(e *cacheEvidence) { e.File.Changed = asked }), nil, "keep TooYoung"},
	}.check(t)
}

func TestNetworkNamespaceRules(t *testing.T) {
	rules{
		"removes a pin that nothing uses":            {pin{OwnScheme: true, File: oldFile}, nil, "garbage SandboxGone"},
		"does not count one that has gone":           {pin{Gone: true}, nil, "uncounted"},
		"does not remove a sandbox's":                {pin{OwnScheme: true, Referenced: true}, nil, ""},
		"does not remove another runtime's":          {pin{File: oldFile}, nil, "keep NotKubernetes"},
		"does not remove a file with content":        {pin{OwnScheme: true, File: host.Entry{Size: 1}}, nil, "keep NotKubernetes"},
		"does not remove one with processes":         {pin{OwnScheme: true, Processes: []int{7}}, nil, "keep InUse"},
		"does not remove one that a sandbox may use": {pin{OwnScheme: true, RefsErr: failureOf(errTest)}, nil, "unknown PinsUnknown"},
		"does not remove a young one":                {pin{OwnScheme: true, File: host.Entry{Changed: asked}}, nil, "keep TooYoung"},
	}.check(t)
}

func TestPodDirectoryRules(t *testing.T) {
	with := func(change func(*podTree)) podTree {
		tree := podTree{Tree: host.Tree{Dir: "/pods", Name: testUID}, PodUID: testUID, Total: host.Usage{Newest: host.Change{Time: longAgo}}}
		change(&tree)
		return tree
	}
	plain := with(func(*podTree) {})
	rules{
		"removes a dead pod's":                        {plain, nil, "garbage PodGone"},
		"does not count one that has gone":            {with(func(d *podTree) { d.Gone = true }), nil, "uncounted"},
		"does not remove a live pod's":                {plain, []fact{apiPod()}, ""},
		"does not remove a mirrored pod's":            {plain, []fact{apiPod(mirrors)}, ""},
		"does not remove one that has a container":    {plain, []fact{container("c", true)}, ""},
		"does not remove one that is in a manifest":   {with(func(d *podTree) { d.InManifest = true }), nil, "keep StaticPod"},
		"does not remove one named by a hash":         {with(func(d *podTree) { d.PodUID = testHash }), nil, "keep StaticPod"},
		"does not remove what is not a directory":     {with(func(d *podTree) { d.Unexpected = d.Path() }), nil, "keep NotKubernetes"},
		"does not remove one with a mount":            {with(func(d *podTree) { d.Mount = &host.Mount{} }), nil, "stuck Mounted"},
		"does not remove one with data":               {with(func(d *podTree) { d.Unexpected = "data" }), nil, "stuck DataLeft"},
		"does not remove one whose processes run":     {with(func(d *podTree) { d.Workload = []int{7} }), nil, "stuck ProcessesLeft"},
		"does not remove one with an attached volume": {with(func(d *podTree) { d.Attached = "pv" }), nil, "keep StillReported"},
		"does not remove one with an open file":       {with(func(d *podTree) { d.Holders = []int{7} }), nil, "keep InUse"},
		"does not remove a young one":                 {with(func(d *podTree) { d.Total.Newest.Time = asked }), nil, "keep TooYoung"},
	}.check(t)
}

// A path that ends in "/" is a directory, in "@" a link, and in "*" a file with content.
func TestWhatAPodDirectoryMayHold(t *testing.T) {
	for want, paths := range map[bool][]string{
		true: {
			"/", "etc-hosts*", "containers/main/1f2e*", "plugins/type/volume/ready", "volume-subpaths/v/main/0", "volumeDevices/type/",
			"volumes/kubernetes.io~csi/pv/mount/", "volumes/kubernetes.io~csi/pv/vol_data.json*", "volumes/kubernetes.io~nfs/v/",
			"volumes/kubernetes.io~empty-dir/v/a/b*", "volumes/kubernetes.io~secret/v/key@",
		},
		false: {
			"@", "notes*", "etc-hosts/", "containers/main/deeper/", "plugins/type/volume/data*", "volume-subpaths/v/main/0*",
			"volume-subpaths/v/main/0/file", "volumeDevices/type/pv@", "volumes/file", "volumes/kubernetes.io~csi/pv/mount/data",
			"volumes/kubernetes.io~csi/pv/other", "volumes/kubernetes.io~nfs/v/data",
		},
	} {
		for _, path := range paths {
			entry := map[byte]host.Entry{'/': {Type: fs.ModeDir}, '@': {Type: fs.ModeSymlink}, '*': {Size: 1}}[path[len(path)-1]]
			if got := madeByKubelet(strings.FieldsFunc(path, func(r rune) bool { return strings.ContainsRune("/@*", r) }), entry); got != want {
				t.Errorf("%s: got %v, want %v", path, got, want)
			}
		}
	}
}

func TestLogLinkRules(t *testing.T) {
	dangling := logLink{ContainerID: testID, PodUID: testUID, Dangling: true, Link: oldFile}
	rules{
		"removes a dangling link":                       {dangling, []fact{container(testID, true)}, "garbage DanglingLink"},
		"does not count one that has gone":              {logLink{Gone: true}, nil, "uncounted"},
		"does not remove one that leads to a log":       {logLink{ContainerID: testID}, nil, ""},
		"does not remove a running container's":         {dangling, []fact{container(testID, false)}, ""},
		"does not remove a reported container's":        {dangling, []fact{apiPod(reportsRunning)}, ""},
		"does not remove a running pod's without an id": {logLink{PodUID: testUID, Dangling: true}, []fact{container("c", false)}, ""},
		"does not remove one whose pod opted out":       {dangling, []fact{apiPod(marked)}, "keep OptedOut"},
		"does not remove a young one":                   {logLink{Dangling: true, Link: host.Entry{Changed: asked}}, nil, "keep TooYoung"},
	}.check(t)
}
