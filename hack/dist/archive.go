package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"time"
)

type file struct {
	name    string
	mode    fs.FileMode
	content []byte
}

// stamp is fixed, so that the same build gives the same checksum. A zip file cannot hold an earlier year.
var stamp = time.Date(1980, time.January, 2, 0, 0, 0, 0, time.UTC)

// tarOf adds the names under which kubectl finds the first file as a plugin, and as its completion.
func tarOf(files ...file) ([]byte, error) {
	var out bytes.Buffer
	compressed := gzip.NewWriter(&out)
	archive := tar.NewWriter(compressed)
	var errs []error
	for _, f := range files {
		errs = append(errs, archive.WriteHeader(&tar.Header{Name: f.name, Mode: int64(f.mode), Size: int64(len(f.content)), ModTime: stamp}))
		_, err := archive.Write(f.content)
		errs = append(errs, err)
	}
	for _, link := range []string{"kubectl-swab", "kubectl_complete-swab"} {
		errs = append(errs, archive.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: link, Linkname: files[0].name, Mode: 0o777, ModTime: stamp}))
	}
	err := errors.Join(append(errs, archive.Close(), compressed.Close())...)
	return out.Bytes(), err
}

func zipOf(files ...file) ([]byte, error) {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, f := range files {
		header := &zip.FileHeader{Name: f.name, Method: zip.Deflate, Modified: stamp}
		header.SetMode(f.mode)
		entry, err := archive.CreateHeader(header)
		if err != nil {
			return nil, err
		}
		if _, err := entry.Write(f.content); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return out.Bytes(), err
}
