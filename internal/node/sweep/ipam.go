package sweep

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"path/filepath"

	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/node/cni"
	"github.com/swab-gc/swab/internal/node/host"
	"github.com/swab-gc/swab/internal/node/portmap"
	"github.com/swab-gc/swab/internal/node/state"
	"github.com/swab-gc/swab/internal/report"
)

const reasonSandboxStopped report.Reason = "SandboxStopped"

var ipamKind = kind{name: "ipam", frees: "addresses", risky: true, needsAllSandboxes: true, releasesOthers: true, list: listReservations}

// listReservations reads each file now, not when it is judged: an address can pass to a sandbox
// that is younger than the snapshot.
func listReservations(_ context.Context, p *pass) ([]candidate, error) {
	p.lookedIn("ipam", p.cni().IPAMDirs...)
	return p.readReservations()
}

func (p *pass) readReservations() ([]candidate, error) {
	errs := []error{p.cni().IPAMErr}
	var networks []string
	for _, dir := range p.cni().IPAMDirs {
		names, err := p.kernel.Subdirs(dir)
		errs = append(errs, err)
		for _, name := range sorted(names) {
			networks = append(networks, filepath.Join(dir, name))
		}
	}
	return p.listEntries(networks, errors.Join(errs...), func(dir *string, name string) candidate {
		address, err := netip.ParseAddr(name)
		if err != nil { // the lock, or last_reserved_ip
			return nil
		}
		r := reservation{entryName: entryName{dir, name}, Address: address.Unmap()}
		r.File, err = p.readReservation(r.path())
		r.Gone, r.Unreadable = errors.Is(err, fs.ErrNotExist), failureOf(err)
		return r
	})
}

// reservationFile is comparable, so that any change shows.
type reservationFile struct {
	cni.Reservation
	host.Entry
}

func (p *pass) readReservation(path string) (reservationFile, error) {
	content, entry, err := p.kernel.ReadSmall(path, cni.MaxReservationSize)
	if err == nil && content == nil {
		err = fmt.Errorf("it is not a plain file of at most %d bytes", cni.MaxReservationSize)
	}
	if err != nil {
		return reservationFile{}, err
	}
	parsed, err := cni.ParseReservation(content)
	return reservationFile{parsed, entry}, err
}

// reservation is one address that the host-local plugin has given out.
type reservation struct {
	entryName
	Address    netip.Addr
	File       reservationFile
	Unreadable failure

	Gone, LostNamespace bool
	// Cached is what libcni remembers of the same ADD, if anything.
	Cached *cni.CacheEntry
	// UsedIn is a network namespace that has the address.
	UsedIn string
	// Forwarded is a host port rule that points to the address, if there is one.
	Forwarded portmap.Forward
}

func (r reservation) name() string { return filepath.Base(*r.Dir) + "/" + r.Base }

func (r reservation) observe(ctx context.Context, v *view) (evidence, error) {
	if r.Unreadable != "" {
		return r, nil
	}
	if s, known := v.sandboxes[r.File.ContainerID]; known {
		if !v.doneWith(s) {
			return r, nil
		}
		status, err := v.pass.node.Runtime.Status(ctx, s.ID)
		if err == nil {
			r.LostNamespace, err = v.lostNamespace(status)
		}
		if !r.LostNamespace {
			return r, ignore(err, state.ErrNoSandbox)
		}
	}
	now, err := v.pass.readReservation(r.path())
	if r.Gone = errors.Is(err, fs.ErrNotExist) || err == nil && now != r.File; r.Gone || err != nil {
		return r, ignore(err, fs.ErrNotExist)
	}
	r.Cached = v.pass.cachedADD(filepath.Base(*r.Dir), r.File.Reservation)
	addresses, err := v.addresses()
	rules, rulesErr := v.hostPorts()
	r.UsedIn, r.Forwarded = addresses[r.Address], rules.byTarget[r.Address]
	return r, errors.Join(err, rulesErr)
}

// doneWith reports whether a sandbox has stopped and its pod will not use it again.
func (o *owners) doneWith(s state.Sandbox) bool {
	pod := o.pods[s.PodUID]
	ended := pod != nil && object.Finished(pod) || o.orphan(s.PodUID) && len(unexited(o.podContainers[s.PodUID])) == 0
	return !s.Ready && (ended || o.superseded(s))
}

// lostNamespace is false if the runtime does not say where the namespace was.
func (v *view) lostNamespace(status state.SandboxStatus) (bool, error) {
	if status.Ready || status.NetworkPin == "" {
		return !status.Ready && status.NetworkClosed, nil
	}
	namespace, err := v.pass.kernel.namespaceAt(status.NetworkPin)
	return err == nil && namespace == 0, err
}

func (r reservation) judge(o *owners) report.Finding {
	id := r.File.ContainerID
	s, known := o.sandboxes[id]
	var f report.Finding
	switch {
	case r.Gone:
		return uncounted
	case r.Unreadable != "":
		return unknown(reasonUnreadable, "the reservation "+r.path()+" cannot be read", r.Unreadable)
	case known && (!o.doneWith(s) || !r.LostNamespace):
		return healthy
	case known:
		f = finding(report.Garbage, reasonSandboxStopped, "reserved for sandbox %s, which has stopped for good and lost its network namespace", shortID(id))
	case id == "":
		f = finding(report.Garbage, reasonDamaged, "reserved for nobody: the file is empty")
	case !isRuntimeID(id) || r.Cached != nil && !r.Cached.ByKubernetes():
		return finding(report.Keep, reasonNotKubernetes, "reserved for %.80q, which is no sandbox", id)
	default:
		f = finding(report.Garbage, reasonSandboxGone, "reserved for sandbox %s, which the runtime does not know", shortID(id))
	}
	podUID := s.PodUID
	if !known && r.Cached != nil {
		podUID = r.Cached.PodUID()
	}
	switch {
	case r.UsedIn != "":
		f = finding(report.Keep, reasonInUse, "%s, but the network namespace %s has the address", f.Message, r.UsedIn)
	case o.addressPerAPI[r.Address] != "":
		f = finding(report.Keep, reasonStillReported, "%s, but pod %s has the address in its status", f.Message, o.addressPerAPI[r.Address])
	default:
		f = o.exempt(f, podUID, r.File.Changed)
	}
	if f.Verdict == report.Garbage && r.Forwarded.To.IsValid() {
		f = o.heldByHostPort(f, "a host port rule still forwards "+r.Forwarded.String())
	}
	f.Pod, f.Owner = o.podName(podUID), id
	return f
}

// remove holds both of the locks that host-local has used: its lock file and, in old releases, the directory.
func (r reservation) remove(ctx context.Context, v *view) error {
	// Within the limit of the whole removal, or a held lock would pass for a hung file system.
	waiting, cancel := context.WithTimeout(ctx, min(v.pass.options.CallLimit, v.pass.options.ItemLimit/2))
	defer cancel()
	for _, path := range []string{*r.Dir + "/lock", *r.Dir} {
		lock, err := v.pass.kernel.lock(waiting, path)
		if err != nil {
			return err
		}
		defer lock.Close()
	}
	now, err := v.pass.readReservation(r.path())
	if err != nil {
		return err
	}
	if now != r.File {
		return fs.ErrNotExist
	}
	return r.removeUnchanged(ctx, v, r.File.Entry)
}
