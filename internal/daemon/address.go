package daemon

import (
	"errors"
	"net"
	"strconv"
)

// Address is where to listen, as host:port or :port. It is a flag value.
type Address string

// Off is the address that turns a listener off, as the empty one does.
const Off Address = "0"

func (a *Address) String() string { return string(*a) }

// Type names the value in help.
func (*Address) Type() string { return "address" }

// Set parses the flag.
func (a *Address) Set(text string) error {
	if Address(text) != Off {
		_, port, splitErr := net.SplitHostPort(text)
		if _, err := strconv.ParseUint(port, 10, 16); splitErr != nil || err != nil {
			return errors.New("want an address such as :8080 or 127.0.0.1:8080, or 0 for none")
		}
	}
	*a = Address(text)
	return nil
}
