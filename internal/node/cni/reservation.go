package cni

import (
	"errors"
	"regexp"
	"strings"
)

// MaxReservationSize is far above an id and an interface name.
const MaxReservationSize = 4096

// Reservation is the content of a host-local file, whose name is the address. A crash can leave it empty.
type Reservation struct {
	ContainerID string
	// Interface is empty in the files of old plugins.
	Interface string
}

// The characters that the CNI specification allows in a container id and an interface name.
var reservationForm = regexp.MustCompile(`^([A-Za-z0-9][A-Za-z0-9_.-]*)(?:\r?\n([^\s/:\x00]{1,15}))?$`)

// ParseReservation reads "<id>\r\n<interface>", or the id alone.
func ParseReservation(content []byte) (Reservation, error) {
	if blank(content) {
		return Reservation{}, nil
	}
	match := reservationForm.FindStringSubmatch(strings.TrimSpace(string(content)))
	if match == nil {
		return Reservation{}, errors.New("it is not a container id and an interface name")
	}
	return Reservation{ContainerID: match[1], Interface: match[2]}, nil
}

// blank is what a power cut leaves of a new file: nothing, or on some filesystems zeros.
func blank(content []byte) bool { return strings.Trim(string(content), "\x00 \t\r\n") == "" }
