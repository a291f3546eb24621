package bucket

import (
	"bufio"
	"crypto/subtle"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// failure is an error as S3 reports it.
type failure struct {
	XMLName       xml.Name `xml:"Error"`
	Code, Message string
	status        int
}

func (f *failure) Error() string { return f.Message }

// Handler serves the bucket to those who name the access key. That key is the secret: signatures are not checked.
func (b *Bucket) Handler(accessKey string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, given, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
		given, _, _ = strings.Cut(given, "/")
		name, key, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		var reply any
		var err error
		switch {
		case subtle.ConstantTimeCompare([]byte(given), []byte(accessKey)) != 1:
			err = &failure{Code: "InvalidAccessKeyId", Message: "The access key is not this store's.", status: http.StatusForbidden}
		case name != Name:
			err = &failure{Code: "NoSuchBucket", Message: "The only bucket here is " + Name + ".", status: http.StatusNotFound}
		case key == "":
			reply, err = b.serveBucket(r)
		case r.URL.Query().Has("uploads"), r.URL.Query().Has("uploadId"):
			reply, err = b.serveUpload(w, r, key)
		default:
			err = b.serveObject(w, r, key)
		}
		respond(w, reply, err)
	})
}

func respond(w http.ResponseWriter, reply any, err error) {
	if err != nil {
		f, known := errors.AsType[*failure](err)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			f = &failure{Code: "NoSuchKey", Message: "The specified key does not exist.", status: http.StatusNotFound}
		case !known:
			f = &failure{Code: "InvalidRequest", Message: err.Error(), status: http.StatusBadRequest}
		}
		w.WriteHeader(f.status)
		reply = f
	}
	if reply != nil {
		_ = xml.NewEncoder(w).Encode(reply) // The client has gone.
	}
}

var errNotImplemented = &failure{Code: "NotImplemented", Message: "The embedded store does not do that.", status: http.StatusNotImplemented}

type listing struct {
	XMLName        xml.Name `xml:"ListBucketResult"`
	Name, Prefix   string
	IsTruncated    bool
	Contents       []listed
	CommonPrefixes []struct{ Prefix string }
}

type listed struct {
	Key, ETag    string
	Size         int64
	LastModified time.Time
}

// serveBucket lists in one page, however many keys there are.
func (b *Bucket) serveBucket(r *http.Request) (any, error) {
	query := r.URL.Query()
	switch {
	case r.Method == http.MethodHead:
		return nil, nil
	case r.Method != http.MethodGet:
		return nil, errNotImplemented
	case query.Has("location"):
		return struct {
			XMLName xml.Name `xml:"LocationConstraint"`
		}{}, nil
	}
	list, delimiter := listing{Name: Name, Prefix: query.Get("prefix")}, query.Get("delimiter")
	keys, err := b.Keys(list.Prefix)
	for _, key := range keys {
		if folder, _, deeper := strings.Cut(key[len(list.Prefix):], delimiter); deeper && delimiter != "" {
			common := struct{ Prefix string }{list.Prefix + folder + delimiter}
			if n := len(list.CommonPrefixes); n == 0 || list.CommonPrefixes[n-1] != common {
				list.CommonPrefixes = append(list.CommonPrefixes, common)
			}
		} else if info, err := b.root.Stat(fileOf(key)); err == nil {
			list.Contents = append(list.Contents, listed{key, tagOf(info), info.Size(), info.ModTime().UTC()})
		}
	}
	return list, err
}

func (b *Bucket) serveObject(w http.ResponseWriter, r *http.Request, key string) error {
	switch r.Method {
	case http.MethodPut:
		return b.receive(w, r, fileOf(key))
	case http.MethodDelete:
		if err := b.root.Remove(fileOf(key)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		w.WriteHeader(http.StatusNoContent)
		return nil
	case http.MethodGet, http.MethodHead:
		object, err := b.Get(key)
		if err != nil {
			return err
		}
		defer object.Close()
		info, err := object.Stat()
		if err == nil {
			w.Header().Set("ETag", tagOf(info))
			w.Header().Set("Content-Type", "application/octet-stream")
			http.ServeContent(w, r, "", info.ModTime(), object)
		}
		return err
	}
	return errNotImplemented
}

func (b *Bucket) receive(w http.ResponseWriter, r *http.Request, name string) error {
	if r.Header.Get("X-Amz-Copy-Source") != "" {
		return errNotImplemented
	}
	etag, err := b.write(name, func(file io.Writer) error {
		if strings.HasPrefix(r.Header.Get("X-Amz-Content-Sha256"), "STREAMING-") {
			return copyChunks(file, bufio.NewReader(r.Body))
		}
		_, err := io.Copy(file, r.Body)
		return err
	})
	w.Header().Set("ETag", etag)
	return err
}

// copyChunks reads a body in which each chunk follows a line with its size and signature. The last is empty.
func copyChunks(to io.Writer, from *bufio.Reader) error {
	for {
		line, err := from.ReadSlice('\n')
		if err != nil {
			return fmt.Errorf("reading a chunk's size: %w", err)
		}
		text, _, _ := strings.Cut(strings.TrimSpace(string(line)), ";")
		size, err := strconv.ParseUint(text, 16, 62)
		if err != nil || size == 0 {
			return err
		}
		if _, err := io.CopyN(to, from, int64(size)); err != nil {
			return err
		}
		if _, err := from.Discard(len("\r\n")); err != nil {
			return err
		}
	}
}
