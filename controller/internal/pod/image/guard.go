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

// EnvLocalRegistries names the variable that lists the registries on the replica's own addresses, separated by commas.
// Each is HOST:PORT as images name it, or anyLocal.
const (
	EnvLocalRegistries = "OARLOCK_LOCAL_REGISTRIES"
	anyLocal           = "*"
)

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
		addr = addr.WithZone("").Unmap()
		if nat64.Contains(addr) {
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

// isLocal reports whether a host name or address is the replica's own. Ports there, such as a sidecar's, may be meant
// for the replica alone.
func isLocal(host string) bool {
	addr, err := netip.ParseAddr(host)
	if err != nil {
		return strings.HasSuffix("."+strings.TrimSuffix(strings.ToLower(host), "."), ".localhost")
	}
	addr = addr.WithZone("").Unmap()
	own, _ := net.InterfaceAddrs() // Without them, the reply is still kept from the author.
	return addr.IsLoopback() || slices.ContainsFunc(own, func(a net.Addr) bool {
		prefix, err := netip.ParsePrefix(a.String())
		return err == nil && prefix.Addr().Unmap() == addr
	})
}

// errLocal does not say which address a name led to.
const errLocal = permanentError("the controller does not connect to its own host, unless " + EnvLocalRegistries + " lists the registry")

// checkRemoteHost is checkHost for a registry that the operator has not listed as local.
func checkRemoteHost(host string) error {
	if isLocal(host) {
		return errLocal
	}
	return checkHost(host)
}

// guardedTransport checks every request, and so also redirects and requests to token servers. It checks the host name,
// which is all that can be seen behind a proxy, and then the address that is dialled.
type guardedTransport struct {
	// local holds the entries of EnvLocalRegistries.
	local []string
	// remote dials no address of the replica's own, and anywhere may. They share no connection.
	remote, anywhere *http.Transport
}

func newTransport(local []string) *guardedTransport {
	return &guardedTransport{local: local, remote: dialling(checkRemoteHost), anywhere: dialling(checkHost)}
}

func dialling(check func(host string) error) *http.Transport {
	dialer := net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
		host, _, err := net.SplitHostPort(address)
		if err != nil {
			return err
		}
		return check(host)
	}}
	t := http.DefaultTransport.(*http.Transport).Clone()
	t.DialContext = dialer.DialContext
	return t
}

// lists reports whether the operator has named this very HOST:PORT as a registry.
func (t *guardedTransport) lists(host string) bool { return slices.Contains(t.local, host) }

func (t *guardedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	check, next := checkRemoteHost, t.remote
	if t.lists(request.URL.Host) || t.lists(anyLocal) {
		check, next = checkHost, t.anywhere
	} else if proxy, _ := next.Proxy(request); proxy != nil {
		next = t.anywhere // Only the proxy is dialled, and it may be a sidecar.
	}
	if err := check(request.URL.Hostname()); err != nil {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, err
	}
	response, err := next.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxReply)
	}
	return response, err
}
