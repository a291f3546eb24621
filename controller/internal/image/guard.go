package image

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"syscall"
)

// maxReply is the size of manifest that registries must accept, and far more than an image's configuration needs.
const maxReply = 4 << 20

// These are where clouds serve credentials, apart from link-local addresses.
var (
	metadataNames  = []string{"metadata", "metadata.google.internal", "metadata.goog", "instance-data", "instance-data.ec2.internal"}
	metadataRanges = []netip.Prefix{
		netip.MustParsePrefix("100.100.100.200/32"), // Alibaba
		netip.MustParsePrefix("168.63.129.16/32"),   // Azure
		netip.MustParsePrefix("192.0.0.192/32"),     // Oracle
		netip.MustParsePrefix("fd00:c1::/64"),       // Oracle
		netip.MustParsePrefix("fd00:ec2::/64"),      // AWS
		netip.MustParsePrefix("fd20:ce::/64"),       // Google
	}
	nat64 = netip.MustParsePrefix("64:ff9b::/96")
)

// checkHost refuses a name or address that no registry has. Private addresses pass, since many registries have one.
func checkHost(host string) error {
	refused := slices.Contains(metadataNames, strings.TrimSuffix(strings.ToLower(host), "."))
	if addr, err := netip.ParseAddr(host); err == nil {
		if addr = addr.WithZone("").Unmap(); nat64.Contains(addr) {
			addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
		}
		refused = addr.IsLinkLocalUnicast() || addr.IsMulticast() || addr.IsUnspecified() ||
			slices.ContainsFunc(metadataRanges, func(p netip.Prefix) bool { return p.Contains(addr) })
	}
	if refused {
		return permanentError(fmt.Sprintf("the controller does not connect to %s, a link-local or metadata address", host))
	}
	return nil
}

// guardedTransport checks every request, so redirects and token servers too. It
// checks the name, which is all that can be seen behind a proxy, and then the address that is dialled.
type guardedTransport struct {
	next  *http.Transport
	check func(host string) error
}

func newTransport() *guardedTransport {
	t := &guardedTransport{next: http.DefaultTransport.(*http.Transport).Clone(), check: checkHost}
	dialer := net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
		host, _, err := net.SplitHostPort(address)
		if err != nil {
			return err
		}
		return t.check(host)
	}}
	t.next.DialContext = dialer.DialContext
	return t
}

func (t *guardedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := t.check(request.URL.Hostname()); err != nil {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, err
	}
	response, err := t.next.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxReply)
	}
	return response, err
}
