// SPDX-License-Identifier: MIT
/*
 * The objects, methods and attributes of RDMA_VERBS_IOCTL, as the uverbs core and the models
 * declare them. The core checks a call against its declaration, so a handler sees only well-formed
 * ones.
 */
#pragma once

#include <rdma/rdma_user_ioctl_cmds.h>

#include "simulator/hca/hca.h"

enum attribute_type {
	ATTRIBUTE_PTR_IN,
	ATTRIBUTE_PTR_OUT,
	ATTRIBUTE_CONST_IN, /* 8 bytes */
	ATTRIBUTE_FLAGS_IN, /* 4 or 8 bytes */
	ATTRIBUTE_ENUM_IN,  /* an input whose size depends on which element the caller chose */
	ATTRIBUTE_IDR,	    /* an object, by its handle */
	ATTRIBUTE_FD,
};

enum object_access {
	ACCESS_READ,
	ACCESS_KEEP, /* the method's new object keeps this one from being destroyed */
	ACCESS_NEW,
	ACCESS_DESTROY,
};

enum {
	METHOD_MAX_ATTRIBUTES = 16,
	OBJECT_MAX_USES = 4, /* and so the most attributes with ACCESS_KEEP in one method */
};

/* The lengths that a buffer may have. */
struct size_spec {
	uint16_t least, most;
	bool zero_trailing; /* an input may be longer still, if the rest is zeros */
};

#define SIZE_OF(type)                                       \
	{                                                   \
		.least = sizeof(type), .most = sizeof(type) \
	}
#define SIZE_AT_LEAST(bytes)                         \
	{                                            \
		.least = (bytes), .most = UINT16_MAX \
	}
/* A structure that has grown since it ended at this offset, and may grow again. */
#define SIZE_GROWING(type, offset)                                             \
	{                                                                      \
		.least = (offset), .most = sizeof(type), .zero_trailing = true \
	}

struct attribute_spec {
	uint16_t id;
	enum attribute_type type;
	bool is_mandatory;
	union {
		struct size_spec size;	/* PTR_IN and PTR_OUT */
		uint64_t allowed_flags; /* FLAGS_IN */
		struct {		/* ENUM_IN */
			const struct size_spec *elements;
			size_t element_count;
		};
		struct { /* IDR and FD */
			uint16_t object_id;
			enum object_access access;
		};
	};
};

/* Mandatory attributes of the commonest kinds. */
#define METHOD_HANDLE(id, object, use)                                                          \
	{                                                                                       \
		id, ATTRIBUTE_IDR, .is_mandatory = true, .object_id = (object), .access = (use) \
	}
#define METHOD_INPUT(id, type)                                                    \
	{                                                                         \
		id, ATTRIBUTE_PTR_IN, .is_mandatory = true, .size = SIZE_OF(type) \
	}
#define METHOD_OUTPUT(id, type)                                                    \
	{                                                                          \
		id, ATTRIBUTE_PTR_OUT, .is_mandatory = true, .size = SIZE_OF(type) \
	}

/* An attribute that the caller gave. */
struct attribute {
	const struct attribute_spec *spec;
	struct ib_uverbs_attr *raw; /* our copy, which goes back to the caller */
	/* An input, aligned. One that may grow is padded with zeros to the size that we know. */
	void *in;
	/* An input of up to 8 bytes, a handle or a descriptor. The handler sets a new descriptor.
	 */
	uint64_t value;
	union { /* what a handle stands for */
		uint32_t pd;
		uint64_t xrc_domain;
		struct region *region;
		struct cq *cq;
		struct srq *srq;
		struct qp *qp; /* NULL for an XRC target of another context */
		void *state;   /* of one of the model's own objects; zeroed for a new one */
	};
};

struct method_call {
	struct hca_context *context;
	const struct method *method;
	struct driver_data driver;
	struct attribute attributes[METHOD_MAX_ATTRIBUTES + 2]; /* and UHW_IN and UHW_OUT */
	size_t attribute_count;
};

struct method {
	uint16_t object_id, id;
	const char *name; /* of the library's function, for findings, traces and faults */
	/*
	 * Runs under the kernel's mutex, and may return -ERESTART before it has had any effect. If
	 * it succeeds, the core keeps the new object. A destruction comes after it and may still
	 * fail, so what must be undone belongs in the class's end(). It may be NULL.
	 */
	int (*run)(struct method_call *call);
	const struct attribute_spec *attributes;
	size_t attribute_count;
	bool has_driver_data; /* takes UHW_IN and UHW_OUT */
};

#define METHOD_ATTRIBUTES(array) .attributes = (array), .attribute_count = ARRAY_SIZE(array)

/* A kind of object that only one model has. The core gives it handles, and ends it on close. */
struct object_class {
	uint16_t id;
	const char *name; /* "UAR" */
	/* What a program that leaks one should call; NULL if they are the provider's own affair. */
	const char *destroyer;
	size_t state_size;
	/* May refuse, or return -ERESTART. It may be NULL. */
	int (*end)(struct hca_context *context, void *state);
};

struct method_table {
	const struct method *methods;
	size_t method_count;
	const struct object_class *classes;
	size_t class_count;
};

/* Returns NULL for an optional attribute that the caller left out. */
struct attribute *method_attribute(struct method_call *call, uint16_t id);

/* An attribute's value, or 0 if it was left out. */
uint64_t method_value(struct method_call *call, uint16_t id);

/* Gives the caller as much as it has room for, and marks the output valid. It may have none. */
int method_output(struct method_call *call, uint16_t id, const void *bytes, size_t length);
