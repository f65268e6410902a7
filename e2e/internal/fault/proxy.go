// Package fault is a TLS proxy that breaks the requests it is told to. It stands between the
// API server and a webhook, or between a client and the API server.
package fault

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/pki"
	"github.com/vpa-breaker/vpa-breaker/e2e/internal/proc"
)

// Request is what a Match sees of a request.
type Request struct {
	At     time.Time
	Method string
	Path   string
	Query  url.Values
	Watch  bool
	DryRun bool // by its query
	Body   []byte
}

type rule struct {
	match  Match
	effect Effect
}

// Proxy forwards requests to its backends in turn.
type Proxy struct {
	Address string

	serving   *tls.Config
	transport *http.Transport

	mu       sync.Mutex
	server   *http.Server // nil while down
	backends []string
	turn     int
	fixed    []rule
	rules    []rule
	silenced Match
	cleared  chan struct{}
	seen     []Request
}

// Start starts a proxy on loopback. It and its backends have certificates from ca.
func Start(ca *pki.CA, backends ...string) (*Proxy, error) {
	port, err := proc.FreePort()
	if err != nil {
		return nil, err
	}
	p := &Proxy{
		Address: proc.Loopback(port), serving: ca.Issue().ServerTLS(), backends: backends, cleared: make(chan struct{}),
		transport: &http.Transport{TLSClientConfig: ca.ClientTLS(), ForceAttemptHTTP2: true, DisableCompression: true, MaxIdleConnsPerHost: 64},
	}
	return p, p.Up()
}

// Up listens again after Down.
func (p *Proxy) Up() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.server != nil {
		return nil
	}
	listener, err := net.Listen("tcp", p.Address)
	// A child that is being forked holds a closed listener for a moment longer.
	for tries := 0; errors.Is(err, syscall.EADDRINUSE) && tries < 100; tries++ {
		time.Sleep(20 * time.Millisecond)
		listener, err = net.Listen("tcp", p.Address)
	}
	if err != nil {
		return err
	}
	server := &http.Server{Handler: p, TLSConfig: p.serving.Clone(), ErrorLog: quiet(), ReadHeaderTimeout: time.Minute}
	p.server = server
	ready := make(chan struct{})
	server.BaseContext = signalServing(ready)
	go func() { _ = server.ServeTLS(listener, "", "") }()
	<-ready // only now does Close close the listener
	return nil
}

// Down drops every connection and refuses new ones.
func (p *Proxy) Down() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.server != nil {
		_ = p.server.Close()
		p.server = nil
	}
	p.transport.CloseIdleConnections()
}

// Cut drops every connection, so that open watches meet the faults too.
func (p *Proxy) Cut() error {
	p.Down()
	return p.Up()
}

// SetBackends replaces the addresses that requests go to.
func (p *Proxy) SetBackends(addresses ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.backends = addresses
}

// Inject applies an effect to matching requests until Clear. The first rule that matches wins.
func (p *Proxy) Inject(match Match, effect Effect) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rules = append(p.rules, rule{match, effect})
}

// Handle answers matching requests in the proxy itself, whatever is injected or cleared.
func (p *Proxy) Handle(match Match, handler http.Handler) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fixed = append(p.fixed, rule{match, func(http.Handler, <-chan struct{}) http.Handler { return handler }})
}

// Silence holds back the replies to matching requests, open streams included, until Clear.
func (p *Proxy) Silence(match Match) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.silenced = match
}

// Clear ends every injected fault, and lets held requests go on.
func (p *Proxy) Clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	close(p.cleared)
	p.rules, p.silenced, p.cleared = nil, nil, make(chan struct{})
}

// Seen returns the matching requests that have arrived, without their bodies.
func (p *Proxy) Seen(match Match) []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.seen), func(r Request) bool { return !match(r) })
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	query := r.URL.Query()
	req := Request{At: time.Now(), Method: r.Method, Path: r.URL.Path, Query: query, Watch: query.Get("watch") == "true", DryRun: query.Has("dryRun"), Body: body}
	p.route(req).ServeHTTP(&valve{ResponseWriter: w, proxy: p, request: req, gone: r.Context().Done()}, r)
}

func (p *Proxy) route(req Request) http.Handler {
	p.mu.Lock()
	defer p.mu.Unlock()
	record := req
	record.Body = nil
	p.seen = append(p.seen, record)

	forward := &httputil.ReverseProxy{Rewrite: p.rewrite, Transport: p.transport, FlushInterval: -1, ErrorLog: quiet()}
	for _, rule := range slices.Concat(p.fixed, p.rules) {
		if rule.match(req) {
			return rule.effect(forward, p.cleared)
		}
	}
	return forward
}

func (p *Proxy) rewrite(r *httputil.ProxyRequest) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.backends) > 0 { // else the request has no host, and fails
		p.turn++
		r.Out.URL.Scheme, r.Out.URL.Host = "https", p.backends[p.turn%len(p.backends)]
	}
}

// valve is a reply that stalls while its request is silenced.
type valve struct {
	http.ResponseWriter
	proxy   *Proxy
	request Request
	gone    <-chan struct{}
}

func (v *valve) Write(data []byte) (int, error) {
	v.proxy.mu.Lock()
	silenced, cleared := v.proxy.silenced, v.proxy.cleared
	v.proxy.mu.Unlock()
	if silenced != nil && silenced(v.request) {
		select {
		case <-cleared:
		case <-v.gone:
		}
	}
	return v.ResponseWriter.Write(data)
}

// Unwrap lets the reverse proxy flush.
func (v *valve) Unwrap() http.ResponseWriter { return v.ResponseWriter }

func signalServing(ready chan<- struct{}) func(net.Listener) context.Context {
	return func(net.Listener) context.Context {
		close(ready)
		return context.Background()
	}
}

func quiet() *log.Logger { return log.New(io.Discard, "", 0) }
