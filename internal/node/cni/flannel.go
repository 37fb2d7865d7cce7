package cni

// FlannelDirs gives the directories in which Flannel may keep a file for each container. Its configuration can be long gone.
func (c Config) FlannelDirs() []string {
	dirs := []string{"/var/lib/cni/flannel"}
	for _, part := range c.Parts() {
		if part.Type == "flannel" {
			dirs = append(dirs, part.DataDir)
		}
	}
	return dirs
}
