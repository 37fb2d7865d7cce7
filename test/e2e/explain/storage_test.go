//go:build linux

package explain

import "github.com/swab-gc/swab/test/lab/labtest"

// boundClaim makes the claim data, and a volume with the namespace's name that goes with it.
func (c cluster) boundClaim(more string) (claim, volume object) {
	const class = "accessModes: [ReadWriteOnce], storageClassName: manual"
	volume = c.create("v1 PersistentVolume", c.ns, "spec: {persistentVolumeReclaimPolicy: Delete, capacity: {storage: 1Mi}, hostPath: {path: /disk}, "+class+", "+more+"}")
	claim = c.create("v1 PersistentVolumeClaim", "data", "spec: {volumeName: "+c.ns+", resources: {requests: {storage: 1Mi}}, "+class+"}")
	c.kubectl("wait", "pvc/data", "--for=jsonpath={.status.phase}=Bound", "--timeout="+labtest.DefaultTimeout.String())
	return claim, volume
}

func retainFirst(volume string) string {
	return `

Next: Set the volume ` + volume + ` to Retain, because its reclaim policy Delete destroys the data with the claim.
    kubectl patch persistentvolume/` + volume + ` --type=json -p '[{"op":"test","path":"/metadata/uid","value":"UID"},{"op":"replace","path":"/spec/persistentVolumeReclaimPolicy","value":"Retain"}]'
  Risk: the disk stays, and costs money, until you remove it.

`
}

func claimInUse(c cluster) {
	claim, _ := c.boundClaim("")
	c.create("v1 Pod", "db", podSpec("node2", "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]"))
	c.expect("tree pvc/data -n claim --cascade=background", 0, `
persistentvolumeclaim/data in claim (finalizers: kubernetes.io/pvc-protection): blocks while it is used by pod/db

Goes: 0. Blocks: 1. Waits for what blocks: 0. Survives: 0.
persistentvolumeclaim claim/data will block while it is used by pod/db.
persistentvolumeclaim claim/data goes, and its volume claim has the reclaim policy Delete.`)
	c.delete(claim, background)
	c.changesNothing("swab fix pvc/data -n claim --apply --yes --remove-finalizer=kubernetes.io/pvc-protection")
	c.mend(c.expect("why pvc/data -n claim", 3, `
persistentvolumeclaim/data in claim is being deleted, and is protected while a pod uses it
  → pod/db uses the claim, and has not been deleted [ClaimInUse]`+retainFirst("claim")+`Then: Delete the pod.
    kubectl delete pod/db --wait=false -n claim
  Risk: the pod stops, and without the step before, the volume's data is deleted.`), 0, 1)
	c.awaitGone(claim)
	c.await("scan --only=VolumeReleased", 0, "this volume of 1Mi has outlived its claim claim/data, and its reclaim policy Retain keeps it")
}

func boundVolume(c cluster) {
	_, volume := c.boundClaim("")
	c.delete(volume, background)
	c.changesNothing("swab fix pv/volume --apply --yes --remove-finalizer=kubernetes.io/pv-protection")
	c.mend(c.expect("why pv/volume", 3, `
persistentvolume/volume is being deleted, and is protected while a claim is bound to it
  → persistentvolumeclaim/data in volume is bound to it, and has not been deleted [VolumeBound]`+retainFirst("volume")+`Then: Delete the claim.
    kubectl delete persistentvolumeclaim/data --wait=false -n volume
  Risk: whatever needs the claim can no longer start, and without the step before, the volume's data is deleted.`), 0, 1)
	c.awaitGone(volume)
}

// attach stands in for a CSI driver that has attached the namespace's volume.
func (c cluster) attach(name, node, metadata string) object {
	return c.create("storage.k8s.io/v1 VolumeAttachment", name, "metadata: {"+metadata+"}, spec: {attacher: disk.example.com, nodeName: "+node+", source: {persistentVolumeName: "+c.ns+"}}")
}

func failedDetach(c cluster) {
	const finalizer = "external-attacher/disk-example-com"
	lost, live := c.attach("lost", "deleted", "finalizers: ["+finalizer+"]"), c.attach("live", "node2", "finalizers: ["+finalizer+"]")
	for _, a := range []object{lost, live} {
		c.kubectl("patch", "volumeattachment/"+a.GetName(), "--subresource=status", "-p", `{"status": {"attached": true, "detachError": {"message": "no such instance"}}}`)
		c.delete(a, background)
	}
	c.changesNothing("swab fix volumeattachment/live --apply --yes --detach=live")
	c.changesNothing("swab fix volumeattachment/lost --apply --yes --remove-finalizer=" + finalizer)
	c.mend(c.await("why volumeattachment/lost", 3, "node/deleted, which does not exist, and detaching it fails: no such instance [DetachFailed]"), 0)
	c.awaitGone(lost)
}
