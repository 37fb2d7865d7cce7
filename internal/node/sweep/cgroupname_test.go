package sweep

import (
	"strings"
	"testing"
)

const (
	testUID     = "0a1b2c3d-0000-4000-8000-00000000000f"
	testSliceID = "0a1b2c3d_0000_4000_8000_00000000000f"
	testHash    = "0123456789abcdef0123456789abcdef"
	testID      = testHash + testHash
)

var cgroupNames = map[string]cgroupName{
	"kubepods":                          {role: roleRoot},
	"kubepods.slice":                    {role: roleRoot},
	"kubelet-kubepods.slice":            {role: roleRoot},
	"burstable":                         {role: roleQoS},
	"kubepods-besteffort.slice":         {role: roleQoS},
	"kubelet-kubepods-besteffort.slice": {role: roleQoS},

	"pod" + testUID:                                            {role: rolePod, podUID: testUID},
	"pod" + testHash:                                           {role: rolePod, podUID: testHash},
	"kubepods-pod" + testSliceID + ".slice":                    {role: rolePod, podUID: testUID},
	"kubepods-burstable-pod" + testHash + ".slice":             {role: rolePod, podUID: testHash},
	"kubelet-kubepods-besteffort-pod" + testSliceID + ".slice": {role: rolePod, podUID: testUID},

	testID:                                {role: roleContainer, containerID: testID},
	"cri-containerd-" + testID + ".scope": {role: roleContainer, containerID: testID},
	"crio-" + testID:                      {role: roleContainer, containerID: testID},
	"crio-" + testID + ".scope":           {role: roleContainer, containerID: testID},
	"crio-conmon-" + testID:               {role: roleContainer, containerID: testID},
	"crio-conmon-" + testID + ".scope":    {role: roleContainer, containerID: testID},
	"docker-" + testID + ".scope":         {role: roleContainer, containerID: testID},

	"kubepods-burstable-pod" + testSliceID + ".slice:cri-containerd:" + testID: {role: roleDisplaced, podUID: testUID, containerID: testID},

	"": {}, "pod": {}, "podruntime": {}, "system.slice": {}, "container": {}, "mykubepods.slice": {}, "kubepods-podabc.slice": {},
	"libpod-" + testID + ".scope": {}, testID[1:]: {}, testID + "0": {}, strings.ToUpper(testID): {},
	"0" + strings.Repeat("x", 62) + "0": {}, "system.slice:docker:" + testID: {},
}

func TestParseCgroupName(t *testing.T) {
	for name, want := range cgroupNames {
		if got := parseCgroupName(name); got != want {
			t.Errorf("%q: got %+v, want %+v", name, got, want)
		}
	}
}

func FuzzParseCgroupName(f *testing.F) {
	for name := range cgroupNames {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		got := parseCgroupName(name)
		wantsUID, wantsID := got.role == rolePod || got.role == roleDisplaced, got.role == roleContainer || got.role == roleDisplaced
		if wantsUID != (len(got.podUID) >= 32) || wantsID != (len(got.containerID) == 64) {
			t.Fatalf("%q gave %+v", name, got)
		}
		if !strings.Contains(strings.ReplaceAll(name, "_", "-"), got.podUID) || !strings.Contains(name, got.containerID) {
			t.Fatalf("%q gave an identity that it does not hold: %+v", name, got)
		}
		if strings.ContainsFunc(got.podUID+got.containerID, func(r rune) bool { return !strings.ContainsRune("0123456789abcdef-", r) }) {
			t.Fatalf("%q gave an identity that is not hexadecimal: %+v", name, got)
		}
	})
}

func TestOwnsTree(t *testing.T) {
	for _, test := range []struct {
		parents, cgroupRoot string
		want                bool
	}{
		{"", "", true},
		{"", "/custom", false},
		{"pids", "", true},
		{"kubelet.slice", "", true},
		{"pids kubelet.slice", "/", true},
		{"a b-c", "/a/b-c", true},
		{"a.slice a-b_c.slice", "/a/b-c", true},
		{"custom.slice", "/custom.slice", true},
		{"custom", "", false},
		{"lxc.payload.node", "", false},
		{"pids custom", "/other", false},
	} {
		if got := ownsTree(strings.Fields(test.parents), test.cgroupRoot); got != test.want {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}
