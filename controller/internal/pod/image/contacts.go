package image

import (
	"errors"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// errNoRegistry is the same for a closed port and for any server that is no registry, and is tried again in either case.
// Otherwise an author could use the controller to find out what runs inside the cluster.
var errNoRegistry = errors.New("no registry answered there: it is down or out of reach, " +
	"is not a registry, or has a certificate that the controller does not trust")

// sharedRange is the carriers' address space, which some clusters use for pods and services.
var sharedRange = netip.MustParsePrefix("100.64.0.0/10")

// contacts is the transport of one look-up. It notes which private addresses were tried.
type contacts struct {
	guard *guardedTransport

	mu sync.Mutex
	// isRegistry is keyed by address, since a name may lead elsewhere each time.
	isRegistry map[string]bool
	// issuer is the private address that answered the last request with 200, if one did. It has
	// shown itself to be a token server if the next request is the first to bear a token.
	issuer   string
	hasToken bool
}

func (c *contacts) RoundTrip(request *http.Request) (*http.Response, error) {
	var tried atomic.Pointer[string]
	response, err := c.guard.RoundTrip(request.WithContext(httptrace.WithClientTrace(request.Context(), &httptrace.ClientTrace{
		ConnectStart: func(_, address string) { tried.Store(&address) },
		GotConn:      func(info httptrace.GotConnInfo) { tried.Store(new(info.Conn.RemoteAddr().String())) },
	})))
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.hasToken && strings.HasPrefix(request.Header.Get("Authorization"), "Bearer ") {
		c.hasToken = true
		if c.issuer != "" {
			c.isRegistry[c.issuer] = true
		}
	}
	c.issuer = ""
	// The guard's refusal, which is the only permanent error here, says nothing of the server.
	if address := tried.Load(); address != nil && isPrivate(*address) && !Permanent(err) && !c.guard.lists(request.URL.Host) {
		c.isRegistry[*address] = c.isRegistry[*address] || err == nil && fromRegistry(response)
		if err == nil && response.StatusCode == http.StatusOK {
			c.issuer = *address
		}
	}
	return response, err
}

// includeUnknown reports whether some private address has not shown itself to be a registry's.
func (c *contacts) includeUnknown() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Contains(slices.Collect(maps.Values(c.isRegistry)), false)
}

func isPrivate(address string) bool {
	parsed, err := netip.ParseAddrPort(address)
	addr := parsed.Addr().Unmap()
	return err != nil || addr.IsPrivate() || addr.IsLoopback() || sharedRange.Contains(addr)
}

// fromRegistry reports whether a response shows a registry. It does if it has the header that registries send, or the
// challenge with which a registry or its token server asks for a login.
func fromRegistry(response *http.Response) bool {
	return response.Header.Get("Docker-Distribution-Api-Version") != "" ||
		response.StatusCode == http.StatusUnauthorized && response.Header.Get("WWW-Authenticate") != ""
}
