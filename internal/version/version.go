// Package version says which build of swab this is.
package version

import (
	"cmp"
	"runtime"
	"runtime/debug"
)

// release is set by the Makefile, through the linker.
var release string

// Info describes the running build.
type Info struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

// Get falls back on the module's version, which is what go install records.
func Get() Info {
	var module string
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "(devel)" {
		module = build.Main.Version
	}
	return Info{Version: cmp.Or(release, module, "dev"), Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
}

func (i Info) String() string { return i.Version + " (" + i.Go + ", " + i.Platform + ")" }
