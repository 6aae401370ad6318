/* An Object starts with its own MAGIC, whose unused fields hold our values. That saves an allocation, and
 * about 60 bytes of each Timer. */

#ifdef PERL_RC_STACK
#error "xs/fast/ needs a Perl whose stack is not reference-counted"
#endif

#define IS_FAST_XS true

typedef MAGIC ObjectHead;

/* Perl would free or copy mg_ptr if mg_len were positive, and no handle uses the top bit. */
#define SIGN_BIT ((uint64_t)1 << 63)

#define runtime_of(object)         ((Runtime *)(object)->head.mg_virtual)
#define referent_of(object)        ((object)->head.mg_obj)
#define flags_of(object)           ((object)->head.mg_private)
#define callbacks_of(object)       ((SV **)&(object)->head.mg_ptr)
#define handle_of(object)          ((uint64_t)(object)->head.mg_len & ~SIGN_BIT)
#define set_handle(object, handle) ((object)->head.mg_len = (handle) | SIGN_BIT)

#define first_magic(referent) SvMAGIC(referent)
#define object_in(magic)      ((Object *)(magic))

/* `vtable` is the first field of the Runtime. */
static inline void *attach_head(pTHX_ SV *referent, MGVTBL *vtable, size_t size)
{
    MAGIC *magic = safemalloc(size);
    PERL_UNUSED_CONTEXT;
    *magic = (MAGIC){ .mg_virtual = vtable,
                      .mg_type = PERL_MAGIC_ext,
                      .mg_flags = MGf_DUP | MGf_LOCAL,
                      .mg_len = SIGN_BIT,
                      .mg_obj = referent };
    SvMAGIC_set(referent, magic);
    return magic;
}

/* Perl copies and frees the head itself. */
static inline void renew_copied_head(MAGIC *magic) { magic->mg_ptr = NULL; }
static inline void free_head(MAGIC *magic) { PERL_UNUSED_ARG(magic); }

static inline void bless_referent(pTHX_ SV *referent, HV *class)
{
    PERL_UNUSED_CONTEXT;
    SvSTASH_set(referent, (HV *)SvREFCNT_inc_simple_NN(class));
    SvOBJECT_on(referent);
}
