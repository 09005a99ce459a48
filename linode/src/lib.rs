//! The part of the Linode API that a cloud controller manager needs, typed.
